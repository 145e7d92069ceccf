"""Results on disk: netCDF, with a format version and no pickle."""
