//! The files of a CUDA toolkit that Keelback uses, and where each lies in one.

/// One of the files that come from a CUDA toolkit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Component {
    Libdevice,
    Ptxas,
    Nvvm,
    Nvdisasm,
    Nvrtc,
    NvJitLink,
    /// `cuda_fp16.h`, which stands for the headers beside it.
    Headers,
    /// `crt/host_defines.h`, which stands for the compiler's headers that those include.
    CompilerHeaders,
    /// `cuda/std/type_traits`, which stands for the C++ library that many of them need.
    CppHeaders,
}

pub(crate) struct Description {
    pub(crate) name: &'static str,
    pub(crate) purpose: &'static str,
    /// The environment variable that names the file itself.
    pub(crate) variable: Option<&'static str>,
    /// The package on PyPI.
    pub(crate) wheel: &'static str,
    /// The folder under `nvidia/` that its wheel for CUDA 12 unpacks to.
    pub(crate) wheel_folder: &'static str,
}

impl Component {
    pub(crate) const ALL: [Component; 9] = {
        use Component::*;
        [Libdevice, Ptxas, Nvvm, Nvdisasm, Nvrtc, NvJitLink, Headers, CompilerHeaders, CppHeaders]
    };

    pub(crate) fn description(self) -> Description {
        let nvcc = ("nvidia-cuda-nvcc-cu12", "cuda_nvcc");
        let (name, purpose, variable, (wheel, wheel_folder)) = match self {
            Self::Libdevice => ("libdevice", "maths on CUDA", Some("KEELBACK_LIBDEVICE"), nvcc),
            Self::Ptxas => ("ptxas", "`--emit cubin`", Some("KEELBACK_PTXAS"), nvcc),
            Self::Nvvm => ("libNVVM", "LTO-IR", Some("KEELBACK_NVVM"), nvcc),
            Self::Nvdisasm => ("nvdisasm", "`inspect_sass`", None, ("nvidia-cuda-nvdisasm", "cuda_nvdisasm")),
            Self::Nvrtc => ("NVRTC", "CUDA C", None, ("nvidia-cuda-nvrtc-cu12", "cuda_nvrtc")),
            Self::NvJitLink => ("nvJitLink", "linking LTO-IR", None, ("nvidia-nvjitlink-cu12", "nvjitlink")),
            Self::Headers => ("cuda_fp16.h", "CUDA C", None, ("nvidia-cuda-runtime-cu12", "cuda_runtime")),
            Self::CompilerHeaders => ("crt/host_defines.h", "CUDA C", None, nvcc),
            Self::CppHeaders => ("libcu++", "CUDA C", None, ("nvidia-cuda-cccl-cu12", "cuda_cccl")),
        };
        Description { name, purpose, variable, wheel, wheel_folder }
    }

    pub fn name(self) -> &'static str {
        self.description().name
    }

    /// The package on PyPI that holds it.
    pub fn wheel(self) -> &'static str {
        self.description().wheel
    }

    /// Whether its oldest release is the best. What the compiler's files of CUDA 12 make suits every GPU and driver.
    pub(crate) fn prefers_oldest(self) -> bool {
        matches!(self, Self::Libdevice | Self::Ptxas | Self::Nvvm)
    }

    /// The path that CUDA C includes it by, if it is a header.
    pub(crate) fn included_as(self) -> Option<&'static str> {
        match self {
            Self::Headers | Self::CompilerHeaders => Some(self.name()),
            Self::CppHeaders => Some("cuda/std/type_traits"),
            _ => None,
        }
    }

    /// Where it lies below a toolkit's root, as NVIDIA, its wheels, conda and Debian lay one out.
    pub(crate) fn places(self, release: u32) -> Vec<String> {
        let arch = std::env::consts::ARCH;
        let library = |file: String| {
            let folders = ["lib64", "lib", &format!("targets/{arch}-linux/lib"), &format!("lib/{arch}-linux-gnu")];
            folders.map(|folder| format!("{folder}/{file}")).to_vec()
        };
        match self {
            Self::Libdevice => ["nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice", "lib"]
                .map(|folder| format!("{folder}/libdevice.10.bc"))
                .to_vec(),
            Self::Ptxas | Self::Nvdisasm => vec![format!("bin/{}", self.name())],
            Self::Nvvm => {
                let own = ["nvvm/lib64/libnvvm.so", "nvvm/lib64/libnvvm.so.4"].map(String::from);
                own.into_iter().chain(library("libnvvm.so.4".into())).collect()
            }
            Self::Nvrtc => library(format!("libnvrtc.so.{release}")),
            Self::NvJitLink => library(format!("libnvJitLink.so.{release}")),
            Self::Headers | Self::CompilerHeaders | Self::CppHeaders => {
                let inner = if self == Self::CppHeaders && release >= 13 { "cccl/" } else { "" };
                let file = self.included_as().unwrap_or_default();
                vec![format!("include/{inner}{file}"), format!("targets/{arch}-linux/include/{inner}{file}")]
            }
        }
    }
}
