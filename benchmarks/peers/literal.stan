// The published model, with one z for each case.
#include shared.stan
  vector[N] z;
}
model {
#include priors.stan
  z ~ std_normal();
  refused ~ bernoulli_logit(refusal_intercept[decider] + refusal_slope * x + refusal_loading * z);
  failed ~ bernoulli_logit(failure_intercept + failure_slope * x[1:A] + failure_loading * z[1:A]);
}
