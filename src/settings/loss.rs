//! The losses. Each has a link, a range of targets, and a deviance, whose weighted sum is the objective without its penalty.

use std::fmt;
use std::str::FromStr;

use crate::kernel::{exp_of_minus, log_of_one_plus, logarithm};

/// Under the log link a linear predictor is held within this, so that a prediction and its square are finite and above 0.
pub const MOST_LOGARITHM: f64 = 300.0;

/// What a row's error costs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Loss {
    /// The squared error, which gives a mean.
    #[default]
    Squared,
    /// The binomial deviance of a target from 0 to 1, or the multinomial one of class labels. It gives probabilities.
    Logistic,
    /// The deviance of counts.
    Poisson,
    /// That of positive amounts, whose spread is in proportion to their size.
    Gamma,
    /// That of amounts whose variance is this power of their mean. It is from 1 to 2.
    Tweedie(f64),
    /// Twice the pinball loss, which gives this quantile. It is between 0 and 1.
    Quantile(f64),
    /// The squared error up to a threshold, and beyond that a straight line.
    Huber,
}

/// The function of a prediction that is linear in the features.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Identity,
    Logit,
    Log,
}

/// e^−|x|, or about 1e-304 if it is less.
#[inline(always)]
pub fn decay(x: f64) -> f64 {
    exp_of_minus(x.abs().min(700.0))
}

/// The mean that a linear predictor gives under the log link.
#[inline(always)]
pub fn mean_of_logarithm(linear: f64) -> f64 {
    exp_of_minus(-linear.clamp(-MOST_LOGARITHM, MOST_LOGARITHM))
}

/// ln(1 + eˣ), with no overflow.
#[inline(always)]
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + log_of_one_plus(decay(x))
}

/// x·ln x, which is 0 at 0.
#[inline(always)]
pub fn x_log_x(x: f64) -> f64 {
    x * logarithm(x.max(f64::MIN_POSITIVE))
}

impl Link {
    /// The linear predictor of a prediction.
    pub fn of(self, mean: f64) -> f64 {
        match self {
            Self::Identity => mean,
            Self::Logit => (mean / (1.0 - mean)).ln(),
            Self::Log => mean.ln(),
        }
    }

    /// The prediction of a linear predictor.
    #[inline]
    pub fn inverse(self, linear: f64) -> f64 {
        match self {
            Self::Identity => linear,
            Self::Logit => (1.0 + (-linear).exp()).recip(),
            Self::Log => linear.clamp(-MOST_LOGARITHM, MOST_LOGARITHM).exp(),
        }
    }

    /// The derivative of the inverse.
    pub fn inverse_slope(self, linear: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Logit => self.inverse(linear) * self.inverse(-linear),
            Self::Log => self.inverse(linear),
        }
    }
}

impl Loss {
    pub(crate) fn link(self) -> Link {
        match self {
            Self::Logistic => Link::Logit,
            Self::Poisson | Self::Gamma | Self::Tweedie(_) => Link::Log,
            Self::Squared | Self::Quantile(_) | Self::Huber => Link::Identity,
        }
    }

    pub(crate) fn is_squared(&self) -> bool {
        *self == Self::Squared
    }

    /// Under the log link, the power of the mean that the variance is in proportion to.
    pub(crate) fn power(self) -> Option<f64> {
        match self {
            Self::Poisson => Some(1.0),
            Self::Gamma => Some(2.0),
            Self::Tweedie(power) => Some(power),
            _ => None,
        }
    }

    /// Whether its parameter, if it has one, is in range.
    pub(crate) fn is_valid(self) -> bool {
        match self {
            Self::Tweedie(power) => (1.0..=2.0).contains(&power),
            Self::Quantile(level) => level > 0.0 && level < 1.0,
            _ => true,
        }
    }

    /// Whether a target may have this value.
    #[inline]
    pub(crate) fn admits(self, target: f64) -> bool {
        match self.link() {
            Link::Identity => true,
            Link::Logit => (0.0..=1.0).contains(&target),
            Link::Log => target > 0.0 || (target == 0.0 && self.power() < Some(2.0)),
        }
    }

    /// What to tell the user of a target that it does not admit.
    pub(crate) fn why_not(self, target: f64) -> String {
        let (range, advice) = match self.link() {
            Link::Logit => ("from 0 to 1", "correct it, or give --classes if the values are labels"),
            _ if self.admits(0.0) => ("of 0 or more", "correct it"),
            _ if target == 0.0 => ("above 0", "correct it, or give --loss tweedie:1.5, which allows 0"),
            _ => ("above 0", "correct it"),
        };
        format!("--loss {self} needs a target {range}, and this is {target}; {advice}")
    }

    /// The deviance of one row of weight 1, whose linear predictor is `linear`. Only Huber's loss uses the `threshold`.
    #[inline(always)]
    pub(crate) fn deviance(self, target: f64, linear: f64, threshold: f64) -> f64 {
        let residual = target - linear;
        let half = match self {
            Self::Squared => return residual * residual,
            Self::Huber if residual.abs() <= threshold => return residual * residual,
            Self::Huber => threshold * (residual.abs() - threshold / 2.0),
            Self::Quantile(level) => residual * (level - f64::from(residual < 0.0)),
            Self::Logistic => log_loss(target, linear) + x_log_x(target) + x_log_x(1.0 - target),
            Self::Poisson | Self::Gamma | Self::Tweedie(_) => half_tweedie_deviance(
                self.power().unwrap_or(1.0),
                target,
                linear.clamp(-MOST_LOGARITHM, MOST_LOGARITHM),
            ),
        };
        2.0 * half.max(0.0)
    }
}

/// Minus the log likelihood of a target from 0 to 1, at these log odds.
#[inline(always)]
pub fn log_loss(target: f64, linear: f64) -> f64 {
    softplus(-linear.abs()) + linear.abs() * if linear > 0.0 { 1.0 - target } else { target }
}

/// Half the deviance of the Tweedie family (Jørgensen, 1987), at the mean e^`linear`.
#[inline(always)]
fn half_tweedie_deviance(power: f64, target: f64, linear: f64) -> f64 {
    if power == 1.0 {
        return x_log_x(target) - target * (linear + 1.0) + mean_of_logarithm(linear);
    }
    if power == 2.0 {
        return linear - target.ln() + target * (-linear).exp() - 1.0;
    }
    let (low, high) = (1.0 - power, 2.0 - power);
    target.powf(high) / (low * high) - target * (low * linear).exp() / low + (high * linear).exp() / high
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Squared => f.write_str("squared"),
            Self::Logistic => f.write_str("logistic"),
            Self::Poisson => f.write_str("poisson"),
            Self::Gamma => f.write_str("gamma"),
            Self::Tweedie(power) => write!(f, "tweedie:{power}"),
            Self::Quantile(level) => write!(f, "quantile:{level}"),
            Self::Huber => f.write_str("huber"),
        }
    }
}

impl FromStr for Loss {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let (name, parameter) = text.split_once(':').map_or((&*text, None), |(name, rest)| (name, Some(rest)));
        let with_parameter = |loss: fn(f64) -> Self| {
            parameter.and_then(|number| number.trim().parse().ok()).map(loss).filter(|loss| loss.is_valid())
        };
        match (name.trim(), parameter) {
            ("squared", None) => Ok(Self::Squared),
            ("logistic", None) => Ok(Self::Logistic),
            ("poisson", None) => Ok(Self::Poisson),
            ("gamma", None) => Ok(Self::Gamma),
            ("huber", None) => Ok(Self::Huber),
            ("tweedie", _) => with_parameter(Self::Tweedie).ok_or("give a power from 1 to 2, such as tweedie:1.5"),
            ("quantile", _) => {
                with_parameter(Self::Quantile).ok_or("give a level between 0 and 1, such as quantile:0.9")
            }
            _ => Err("give one of squared, logistic, poisson, gamma, tweedie:P, quantile:Q and huber"),
        }
    }
}
