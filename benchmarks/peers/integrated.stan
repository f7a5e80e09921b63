// The published model, with z summed out on a grid. Outer products of odds spare each node
// an exponential.
#include shared.stan
}
model {
#include priors.stan
  vector[N] a = refusal_intercept[decider] + refusal_slope * x;
  vector[A] b = failure_intercept + failure_slope * x[1:A];
  matrix[N - A, K] refusal = inv(1 + exp(-a[A + 1:N]) * exp(-refusal_loading * nodes));
  matrix[A, K] over_acceptance = 1 + exp(a[1:A]) * exp(refusal_loading * nodes);
  matrix[A, K] over_failure = 1 + exp(-b) * exp(-failure_loading * nodes);
  vector[A] accepted = inv(over_acceptance) * masses;
  vector[A] accepted_and_failed = inv(over_acceptance .* over_failure) * masses;
  target += sum(log(refusal * masses));
  target += sum(log((1 - to_vector(failed)) .* accepted + failed_sign .* accepted_and_failed));
}
