data {
  int N;  // cases, with the accepted ones first
  int A;  // accepted cases
  int J;  // deciders
  vector[N] x;
  array[N] int decider;
  array[N] int refused;
  array[A] int failed;
}
transformed data {
  // The integrated form's trapezoid rule for a standard normal.
  int K = 25;
  row_vector[K] nodes = linspaced_row_vector(K, -4.8, 4.8);
  vector[K] masses = softmax(-square(nodes') / 2);
  vector[A] failed_sign = 2 * to_vector(failed) - 1;
}
parameters {
  real<lower=0> refusal_precision, failure_precision, loading_precision;
  real<lower=0> decider_variance, failure_intercept_variance;
  real<lower=0> refusal_loading, failure_loading;
  real refusal_slope, failure_slope, failure_intercept;
  vector[J] refusal_intercept;
