//! Which kernel multiplies the tiles.

use std::sync::LazyLock;

use super::Isa;

/// How a Gram update multiplies.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    pub isa: Isa,
    /// Whether a packed tile takes Winograd's inner product.
    pub uses_winograd: bool,
    /// Whether a tile's products are taken in float32. They are still added up in float64.
    pub is_single: bool,
}

impl Kernel {
    /// The fastest in float64. It goes by the CPU's make and never by a timing, so a machine always writes the same bytes.
    pub fn best() -> Self {
        static HAS_SPARE_ADDERS: LazyLock<bool> = LazyLock::new(has_spare_adders);
        let isa = Isa::best();
        Self { isa, uses_winograd: *HAS_SPARE_ADDERS && isa.lanes() >= 4, is_single: false }
    }

    /// Every kernel that this CPU runs.
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for isa in Isa::all() {
            for (uses_winograd, is_single) in [(false, false), (true, false), (false, true), (true, true)] {
                all.push(Self { isa, uses_winograd, is_single });
            }
        }
        all
    }
}

/// AMD's cores have two pipes for addition beside their two for multiply-add. Those of other makers share theirs.
fn has_spare_adders() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        let vendor = std::arch::x86_64::__cpuid(0);
        bytemuck::bytes_of(&[vendor.ebx, vendor.edx, vendor.ecx]) == b"AuthenticAMD"
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}
