// A constraint of each kind, a matrix that is not square, and an array of vectors.
data {
  array[3] int counts;
}
parameters {
  real<lower=0> rate;
  simplex[3] share;
  matrix[2, 3] m;
  array[2] sum_to_zero_vector[3] contrast;
  cholesky_factor_corr[3] L;
  cov_matrix[2] S;
}
transformed parameters {
  real wait = 1 / rate;
}
model {
  rate ~ gamma(10, 4);
  counts ~ multinomial(share);
  to_vector(m) ~ normal(to_vector([[11, 12, 13], [21, 22, 23]]), 1);
  for (i in 1 : 2) {
    contrast[i] ~ normal(0, i);
  }
  L ~ lkj_corr_cholesky(4);
  S ~ wishart(12, identity_matrix(2));
}
generated quantities {
  real gap = m[2, 1] - m[1, 3];
  int again = poisson_rng(rate);
}
