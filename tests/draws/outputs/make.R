# The draws of JAGS, as R's packages save them.
chains <- coda::mcmc.list(lapply(1:2, function(chain) {
  coda::read.coda(sprintf("CODAchain%d.txt", chain), "CODAindex.txt", quiet = TRUE)
}))
draws <- posterior::as_draws_df(chains)
write.csv(draws[order(draws$.iteration), ], "r_draws_df.csv")
write.csv(posterior::weight_draws(draws, draws$rate), "r_weighted.csv", row.names = FALSE)

# data.frame() turns m[1,2] into m.1.2.
dotted <- data.frame(as.matrix(chains, chains = TRUE, iters = TRUE))
write.csv(transform(dotted, rate.hat = 2 * rate), "r_dotted.csv", row.names = FALSE)
