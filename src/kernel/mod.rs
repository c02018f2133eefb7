//! Vector code on plain slices. Each kernel is written once over [`pulp::Simd`], and compiled for
//! AVX-512, AVX2, NEON and a portable fallback; the CPU picks among them at run time.

/// Runs `$body` compiled for the instruction set `$isa`, with `$simd` as its token.
macro_rules! with_isa {
    ($isa:expr, |$simd:ident| $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Isa::Avx512($simd) => $crate::kernel::with_isa!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::kernel::Isa::Avx2($simd) => $crate::kernel::with_isa!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::kernel::Isa::Neon($simd) => $crate::kernel::with_isa!(@run $simd, $body),
            $crate::kernel::Isa::Portable($simd) => $crate::kernel::with_isa!(@run $simd, $body),
            #[cfg(test)]
            $crate::kernel::Isa::EightLanes($simd) => $crate::kernel::with_isa!(@run $simd, $body),
        }
    };
    (@run $simd:ident, $body:expr) => {
        pulp::Simd::vectorize($simd, $crate::kernel::called_once(#[inline(always)] || $body))
    };
}

/// Makes a closure that is written as its argument an `FnOnce` and no more. Any other closure is called through a shim.
/// The compiler may decline to inline that, and the body is then compiled without the instruction set.
#[inline(always)]
pub(crate) fn called_once<T, F: FnOnce() -> T>(closure: F) -> F {
    closure
}

/// Runs plain loops compiled for the best instruction set, for the compiler to vectorise.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::kernel::with_isa!($crate::kernel::Isa::best(), |_simd| $body)
    };
}
pub(crate) use {vectorised, with_isa};

mod ahead;
mod bits;
mod block;
mod choice;
mod column;
mod double;
mod elementary;
mod float;
mod gram;
mod lanes;
mod limits;
mod matern;
mod number;
mod outer;
mod real;
mod sparse;
#[cfg(test)]
mod tests;
mod transpose;
mod trapezoid;
mod triangle;

pub use ahead::{Ahead, addresses, prefetch, prefetch_all, prefetch_at};
pub use bits::{PADDING, unpack};
pub use block::{Block, LINE, WIDE};
pub use choice::Kernel;
pub use column::{Summary, Weights, all_finite, dot, dot_with, summarise, widen_all};
pub use double::Double;
pub use elementary::{exp_of_minus, log_of_one_plus, logarithm};
pub use gram::Sign;
pub use lanes::{LANES, Lanes, converted};
pub use limits::{Limits, NO_LIMITS, RowLimits, extremes, far_flag, may_be_far};
pub use matern::{REACH, matern};
pub use number::Number;
pub use real::Real;
pub use sparse::{SparseRows, Unsorted, row_starts};
pub use transpose::{Element, transpose};
pub use trapezoid::Trapezoid;
pub use triangle::Triangle;

use std::sync::LazyLock;

/// Whether an instruction set has 32 vector registers, or stands for one that has.
#[inline(always)]
fn has_32_registers<S: pulp::Simd>(_: S) -> bool {
    S::REGISTER_COUNT >= 32 || S::F64_LANES == 8
}

/// An instruction set that this CPU is known to have.
#[derive(Debug, Clone, Copy)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
    Portable(pulp::Scalar128b),
    /// AVX-512's lane count and register blocking in scalar code, so that any CPU tests them.
    #[cfg(test)]
    EightLanes(pulp::Scalar512b),
}

impl Isa {
    /// Every instruction set that this CPU runs, fastest first.
    pub fn all() -> Vec<Self> {
        let found = [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Self::Neon),
            Some(Self::Portable(pulp::Scalar128b)),
            #[cfg(test)]
            Some(Self::EightLanes(pulp::Scalar512b)),
        ];
        found.into_iter().flatten().collect()
    }

    /// The fastest instruction set that this CPU runs.
    #[inline]
    pub fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| Isa::all()[0]);
        *BEST
    }

    /// The number of float64 values in one vector.
    fn lanes(self) -> usize {
        fn of<S: pulp::Simd>(_: S) -> usize {
            S::F64_LANES
        }
        with_isa!(self, |simd| of(simd))
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "AVX2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "NEON",
            Self::Portable(_) => "portable",
            #[cfg(test)]
            Self::EightLanes(_) => "emulated AVX-512",
        }
    }
}
