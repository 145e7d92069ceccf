model in model.bug
compile, nchains(2)
initialize
monitor rate
monitor beta
monitor m
update 20
coda *
