#pragma once

namespace tiletune {

// The value that Student's t distribution stays below with the given probability. The result is NaN
// unless `degrees_of_freedom` is positive and `probability` is between 0 and 1.
double StudentTQuantile(int degrees_of_freedom, double probability);

}  // namespace tiletune
