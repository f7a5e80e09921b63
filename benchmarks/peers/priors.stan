  [refusal_precision, failure_precision, loading_precision] ~ gamma(3, 3);
  [decider_variance, failure_intercept_variance] ~ std_normal();
  [refusal_loading, failure_loading] ~ normal(0, inv_sqrt(loading_precision));
  refusal_slope ~ normal(0, inv_sqrt(refusal_precision));
  failure_slope ~ normal(0, inv_sqrt(failure_precision));
  refusal_intercept ~ normal(0, sqrt(decider_variance));
  failure_intercept ~ normal(0, sqrt(failure_intercept_variance));
