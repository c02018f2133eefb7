//! Newton's method for the losses other than the squared one, as iteratively reweighted least squares (Nelder and
//! Wedderburn, 1972).
//!
//! Near a linear predictor η₀, a row's deviance is a constant plus h·(z − η)², with the *working weight* h and the *working
//! response* z = η₀ + g/h. So a step is one pass and one ridge fit, of the *working model*, by any solver and with any penalty.
//! Nothing here reads rows: it says where the next pass is to be made, and is told what that found.
//!
//! | File | Job |
//! | --- | --- |
//! | `expansion`, `columns` | g and h of each loss, for one row and for many |
//! | `prior` | What the rows' own weights settle: scales, fills, the start, and the levels that have no finite effect |
//! | `quadratic` | Products with a working model's matrix, and the size of a step |
//! | `iteration` | One fit, from step to step |
//! | `line` | The test that a step lowers the objective, and the shorter one that follows if it does not |
//! | `acceleration` | Longer steps, where the working weights are not the true curvature |
//! | `scale` | Huber's threshold, a quantile's bandwidth, and the dispersion |
//! | `baseline` | The model with no features |
//! | `choosing` | When lambda is chosen, and when it is fixed |
//! | `recall` | With a state, when old files are read again |
//! | `runaway` | Coefficients that grow without end, as the rows are separated |

mod acceleration;
mod baseline;
mod choosing;
mod columns;
mod expansion;
mod iteration;
mod line;
mod prior;
mod quadratic;
mod recall;
mod runaway;
mod scale;

pub use expansion::{Stage, expand_classes};
pub use iteration::{Closeness, Newton, Problem};
pub use prior::Prior;
pub use quadratic::Quadratic;
