//! What the name of a core says about its trace.

use crate::Architecture::{self, Aa64, V7, V8, V8r3};
use crate::Profile::{self, A, M, R};
use crate::{Protocol, Register};

/// A kind of processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Core {
    pub(crate) architecture: Architecture,
    pub(crate) profile: Profile,
}

/// Arm's cores, by their names without `Cortex-` or `Neoverse-`.
///
/// Armv8.2 cores count as Armv8.3, as they do for OpenCSD. That only adds branches which they lack.
const CORES: &[(Architecture, Profile, &[&str])] = &[
    (V7, M, &["m0", "m0+", "m0plus", "m1", "m3", "m4", "m4f", "m7", "m7f", "sc300"]),
    (V8, M, &["m23", "m33", "m33f", "m35p", "m52", "m55", "m85", "starmc1"]),
    (V7, R, &["r4", "r4f", "r5", "r5f", "r7", "r8"]),
    (V8, R, &["r52", "r52+", "r52plus"]),
    (Aa64, R, &["r82", "r82ae"]),
    (V7, A, &["a5", "a7", "a8", "a9", "a12", "a15", "a17"]),
    (V8, A, &["a32", "a34", "a35", "a53", "a57", "a72", "a73"]),
    (V8r3, A, &["a55", "a65", "a65ae", "a75", "a76", "a76ae", "a77", "a78", "a78ae", "a78c"]),
    (V8r3, A, &["x1", "x1c", "e1", "n1"]),
    (Aa64, A, &["a320", "a510", "a520", "a520ae", "a710", "a715", "a720", "a720ae", "a725"]),
    (Aa64, A, &["x2", "x3", "x4", "x925", "n2", "n3", "v1", "v2", "v3", "v3ae"]),
];

impl Core {
    /// Reads the name of a core, such as `Cortex-M55`, or of an architecture, such as `Armv8.1-M`
    /// or `ARM-AA64`, in any case and with any separators.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let name = name.strip_prefix("arm").unwrap_or(&name);
        let model = name.strip_prefix("cortex").or(name.strip_prefix("neoverse")).unwrap_or(name);
        let listed = CORES.iter().find(|(.., models)| models.contains(&model));
        listed
            .map(|&(architecture, profile, _)| Self { architecture, profile })
            .or_else(|| Self::of_architecture(name))
    }

    /// Guesses at a Cortex core that is newer than our list.
    pub(crate) fn of_family(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
        let families = [("cortexm", V8, M), ("cortexr", Aa64, R), ("cortex", Aa64, A)];
        let (_, architecture, profile) = families.into_iter().find(|f| name.contains(f.0))?;
        Some(Self { architecture, profile })
    }

    fn of_architecture(name: &str) -> Option<Self> {
        let name = name.trim_end_matches(".main").trim_end_matches(".base");
        let (version, profile) = match name.split_at_checked(name.len().checked_sub(1)?)? {
            (version, "m") => (version.trim_end_matches('e'), M),
            (version, "r") => (version, R),
            (version, "a") => (version, A),
            _ => (name, A),
        };
        if matches!(version, "aa64" | "aarch64") {
            return Some(Self { architecture: Aa64, profile });
        }
        let version = version.strip_prefix('v')?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        let architecture = match (major.parse::<u8>().ok()?, minor.parse::<u8>().ok()?) {
            (0..=5, _) => return None,
            (6 | 7, _) => V7,
            (8, 0..=2) => V8,
            (8, 3) => V8r3,
            _ => Aa64,
        };
        Some(Self { architecture, profile })
    }

    /// The name of the architecture, in the spelling of snapshots.
    pub(crate) fn name(self) -> String {
        match (self.architecture, self.profile) {
            (V7, profile) => format!("ARMv7-{profile}"),
            (V8, profile) => format!("ARMv8-{profile}"),
            (V8r3, profile) => format!("ARMv8.3-{profile}"),
            (Aa64, A) => "ARM-AA64".to_owned(),
            (Aa64, profile) => format!("ARM-AA64-{profile}"),
        }
    }

    /// The core to assume when none is named: the one that misreads the least.
    pub(super) fn usual_for(protocol: Protocol) -> Self {
        let (architecture, profile) = match protocol {
            Protocol::Etmv3 | Protocol::Ptm => (V7, A),
            Protocol::Etmv4 | Protocol::Ete | Protocol::Stm => (Aa64, A),
            Protocol::Itm => (V7, M),
        };
        Self { architecture, profile }
    }

    /// The registers of a typical trace unit on such a core, set to trace instructions only.
    ///
    /// The return stack is on: trace that was made without it decodes the same, unless it has Q
    /// elements, while the reverse would give a wrong path and no error.
    pub(super) fn registers(self, protocol: Protocol) -> Vec<(Register, u32)> {
        use Register::*;
        let etmv4 = |features, version, sizes| {
            vec![(Trcconfigr, 0x1001), (Trcidr0, features), (Trcidr1, version), (Trcidr2, sizes)]
        };
        let control = if protocol == Protocol::Ptm { 1 << 29 } else { 0 };
        let etmv3 =
            |version, features| vec![(Etmcr, control), (Etmidr, version), (Etmccer, features)];
        match (protocol, self.architecture, self.profile) {
            (Protocol::Etmv4, V7, M) => etmv4(0x0800_06e1, 0x4100_f400, 0x4),
            (Protocol::Etmv4, _, M) => etmv4(0x2800_06e1, 0x4100_f454, 0x4),
            (Protocol::Etmv4, V7 | V8, R) => etmv4(0x0800_0ea1, 0x4100_f400, 0x484),
            (Protocol::Etmv4, V7 | V8, _) => etmv4(0x2800_0ea1, 0x4100_f403, 0x488),
            (Protocol::Etmv4, V8r3, _) => etmv4(0x2800_0ea1, 0x4100_f420, 0x2000_1088),
            (Protocol::Etmv4, Aa64, _) => etmv4(0x2800_0ea1, 0x4100_f440, 0x2000_1088),
            (Protocol::Ete, ..) => {
                let shared = etmv4(0x28c1_cea1, 0x4100_fff0, 0xd000_1088);
                [shared, vec![(Trcdevarch, 0x4773_5a13)]].concat()
            }
            (Protocol::Etmv3, _, M) => etmv3(0x4114_f250, 0x1854_1800),
            (Protocol::Etmv3, _, R) => etmv3(0x4104_f230, 0),
            (Protocol::Etmv3, _, A) => etmv3(0x410c_f250, 0x3440_08f2),
            (Protocol::Ptm, ..) => etmv3(0x411c_f312, 0x34c0_1ac2),
            (Protocol::Stm | Protocol::Itm, ..) => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_however_they_are_spelt() {
        let cases = [
            ("Cortex-M55", V8, M),
            ("cortex_m4", V7, M),
            ("ARM Cortex M0+", V7, M),
            ("m33", V8, M),
            ("Cortex-R52", V8, R),
            ("Neoverse-V2", Aa64, A),
            ("Cortex-A55", V8r3, A),
            ("ARMv7E-M", V7, M),
            ("armv8.1-m.main", V8, M),
            ("ARMv8", V8, A),
            ("ARMv8.4-A", Aa64, A),
            ("Armv9-A", Aa64, A),
            ("ARM-aa64-R", Aa64, R),
        ];
        for (name, architecture, profile) in cases {
            assert_eq!(Core::named(name), Some(Core { architecture, profile }), "{name}");
        }
        for name in ["", "arm", "m", "é", "Cortex-M", "Cortex-M56", "armv4", "armv8.x-a", "riscv"]
        {
            assert_eq!(Core::named(name), None, "{name}");
        }
    }

    #[test]
    fn written_names_read_back() {
        for architecture in [V7, V8, V8r3, Aa64] {
            for profile in [A, R, M] {
                let core = Core { architecture, profile };
                assert_eq!(Core::named(&core.name()), Some(core));
            }
        }
    }
}
