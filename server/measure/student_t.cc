// Student's t has a source file of its own because Boost.Math is slow to compile.
#include "server/measure/student_t.h"

#include "boost/math/distributions/students_t.hpp"

namespace tiletune {
namespace {

namespace policies = boost::math::policies;

// Boost.Math reports errors by NaN or infinity instead of throwing, and computes in double, because
// long double is emulated in software on 64-bit Arm.
using Policy = policies::policy<
    policies::domain_error<policies::ignore_error>, policies::pole_error<policies::ignore_error>,
    policies::overflow_error<policies::ignore_error>,
    policies::evaluation_error<policies::ignore_error>,
    policies::rounding_error<policies::ignore_error>, policies::promote_double<false>>;

}  // namespace

double StudentTQuantile(int degrees_of_freedom, double probability) {
  const boost::math::students_t_distribution<double, Policy> distribution(degrees_of_freedom);
  return boost::math::quantile(distribution, probability);
}

}  // namespace tiletune
