// Each parameter has its own mean, so one that is read into the wrong place shows.
parameters {
  real<lower=0> rate;
  vector[2] beta;
  matrix[2, 3] m;
}
model {
  rate ~ gamma(10, 4);
  beta ~ normal([-10, -20], 1);
  to_vector(m) ~ normal(to_vector([[110, 120, 130], [210, 220, 230]]), 1);
}
generated quantities {
  real weight = exp(rate);
  real log_ratio = log(rate / 2);
  real undefined = not_a_number();
  real endless = positive_infinity();
  tuple(real, complex) pair = (rate, to_complex(1, 2));
}
