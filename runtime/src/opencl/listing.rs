//! Every device of every platform, and the choice among them.

use std::sync::{LazyLock, OnceLock};

use cl3::device::*;
use cl3::error_codes::{CL_DEVICE_NOT_FOUND, CL_PLATFORM_NOT_FOUND_KHR};
use cl3::platform::{CL_PLATFORM_NAME, get_platform_ids, get_platform_info};
use cl3::types::{cl_device_id, cl_platform_id};

use super::Accelerator;
use super::api::{Named, PROCESS, unavailable};
use crate::{Device, Error, Result};

const VARIABLE: &str = "KEELBACK_DEVICE";
const REMEDY: &str = "install your vendor's OpenCL driver, or pocl-opencl-icd to run on the CPU";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    Gpu,
    Accelerator,
    Cpu,
}

impl DeviceKind {
    pub fn name(self) -> &'static str {
        ["gpu", "accelerator", "cpu"][self as usize]
    }
}

/// What a device is and what it can do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Description {
    /// Its place in [`describe_all`], by which `KEELBACK_DEVICE` can name it.
    pub number: usize,
    pub platform: String,
    pub name: String,
    pub kind: DeviceKind,
    /// Such as `OpenCL 3.0 CUDA`.
    pub version: String,
    pub driver_version: String,
    pub compute_units: u32,
    pub memory_bytes: u64,
    pub largest_buffer_bytes: u64,
    pub shared_bytes_per_block: u64,
    pub constant_bytes: u64,
    pub threads_per_block: usize,
    pub(super) block: [usize; 3],
    pub extensions: Vec<String>,
    /// Whether float32 division and square roots can be asked to round correctly.
    pub(super) exact_division: bool,
    /// The newest OpenCL C that it takes, as `-cl-std` spells it.
    pub(super) newest_language: &'static str,
    /// Why Keelback cannot use it.
    pub unusable: Option<String>,
    pub(super) platform_id: usize,
    pub(super) id: usize,
}

impl Description {
    fn read(platform: cl_platform_id, id: cl_device_id) -> Result<Description> {
        let get = |name| get_device_info(id, name).named("clGetDeviceInfo");
        let text = |name| get(name).map(|value| String::from(value).trim().to_owned());
        let kind = match get(CL_DEVICE_TYPE)?.to_ulong() {
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Accelerator,
        };
        let (version, block) = (text(CL_DEVICE_VERSION)?, get(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.to_vec_size());
        let extensions: Vec<String> = text(CL_DEVICE_EXTENSIONS)?.split_whitespace().map(str::to_owned).collect();
        let has_long = text(CL_DEVICE_PROFILE)? == "FULL_PROFILE" || extensions.iter().any(|it| it == "cles_khr_int64");
        // A device of OpenCL 3.0 takes that language, but names an older one here.
        let newest_language = match text(CL_DEVICE_OPENCL_C_VERSION).unwrap_or_default() {
            _ if version.starts_with("OpenCL 3.") => "CL3.0",
            language if language.starts_with("OpenCL C 2.") => "CL2.0",
            _ => "CL1.2",
        };
        let ieee = CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN;
        let flaws = [
            (get(CL_DEVICE_SINGLE_FP_CONFIG)?.to_ulong() & ieee != ieee, "has no IEEE rounding, infinities or NaNs"),
            (!has_long, "has no 64-bit integers"),
            (["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old)), "is older than OpenCL 1.2"),
            (get(CL_DEVICE_AVAILABLE)?.to_uint() == 0, "is not available"),
            (get(CL_DEVICE_COMPILER_AVAILABLE)?.to_uint() == 0, "has no compiler"),
            (get(CL_DEVICE_ENDIAN_LITTLE)?.to_uint() == 0, "is big-endian"),
        ];
        Ok(Description {
            number: 0,
            platform: get_platform_info(platform, CL_PLATFORM_NAME).named("clGetPlatformInfo")?.into(),
            name: text(CL_DEVICE_NAME)?,
            kind,
            driver_version: text(CL_DRIVER_VERSION)?,
            compute_units: get(CL_DEVICE_MAX_COMPUTE_UNITS)?.to_uint(),
            memory_bytes: get(CL_DEVICE_GLOBAL_MEM_SIZE)?.to_ulong(),
            largest_buffer_bytes: get(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?.to_ulong(),
            shared_bytes_per_block: get(CL_DEVICE_LOCAL_MEM_SIZE)?.to_ulong(),
            constant_bytes: get(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE)?.to_ulong(),
            threads_per_block: get(CL_DEVICE_MAX_WORK_GROUP_SIZE)?.to_size(),
            block: std::array::from_fn(|axis| block.get(axis).copied().unwrap_or(1)),
            extensions,
            exact_division: get(CL_DEVICE_SINGLE_FP_CONFIG)?.to_ulong() & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            unusable: flaws.iter().find(|(holds, _)| *holds).map(|(_, flaw)| format!("it {flaw}")),
            version,
            newest_language,
            platform_id: platform as usize,
            id: id as usize,
        })
    }

    pub(crate) fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }

    /// The features of the kernel language that only some devices have, and whether this one does.
    pub fn features(&self) -> [(&'static str, bool); 3] {
        [
            ("float64", self.has_extension("cl_khr_fp64")),
            ("atomics64", self.has_extension("cl_khr_int64_base_atomics")),
            ("mapped_memory", self.kind == DeviceKind::Cpu),
        ]
    }

    /// `wanted` is a number, a kind, or part of the device's or the platform's name in either case.
    fn matches(&self, wanted: &str) -> bool {
        match wanted.parse::<usize>() {
            Ok(number) if number < 100 => number == self.number,
            _ if ["gpu", "accelerator", "cpu"].contains(&wanted) => wanted == self.kind.name(),
            _ => [&self.name, &self.platform].iter().any(|name| name.to_lowercase().contains(wanted)),
        }
    }
}

/// All devices of all platforms, GPUs first, whatever `KEELBACK_DEVICE` says.
pub fn describe_all() -> Result<&'static [Description]> {
    static ALL: LazyLock<Result<Vec<Description>>> = LazyLock::new(find_all);
    ALL.as_deref().map_err(Error::clone)
}

fn find_all() -> Result<Vec<Description>> {
    if !cl3::is_opencl_runtime_available() {
        return Err(unavailable(format!(
            "the OpenCL loader libOpenCL.so.1 (Debian's ocl-icd-libopencl1) was not found; with it, {REMEDY}"
        )));
    }
    PROCESS.check()?;
    let platforms = match get_platform_ids() {
        Err(CL_PLATFORM_NOT_FOUND_KHR) => vec![],
        found => found.named("clGetPlatformIDs")?,
    };
    let (mut all, mut failure) = (vec![], None);
    for &platform in &platforms {
        let found = match get_device_ids(platform, CL_DEVICE_TYPE_ALL) {
            Err(CL_DEVICE_NOT_FOUND) => continue,
            found => found.named("clGetDeviceIDs"),
        };
        // One broken driver must not hide the others.
        match found
            .and_then(|ids| ids.into_iter().map(|id| Description::read(platform, id)).collect::<Result<Vec<_>>>())
        {
            Ok(devices) => all.extend(devices),
            Err(error) => failure = Some(error),
        }
    }
    all.sort_by_key(|device| device.kind);
    all.iter_mut().enumerate().for_each(|(number, device)| device.number = number);
    match failure {
        _ if !all.is_empty() => Ok(all),
        Some(error) => Err(unavailable(error.to_string())),
        None if platforms.is_empty() => Err(unavailable(format!("no OpenCL platform is installed; {REMEDY}"))),
        None => Err(unavailable(format!("no OpenCL platform has a device; {REMEDY}"))),
    }
}

fn choose(all: &'static [Description]) -> Result<Vec<Accelerator>> {
    let wanted = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().trim().to_lowercase();
    let chosen = all.iter().filter(|device| device.unusable.is_none() && device.matches(&wanted));
    let chosen: Vec<_> = chosen.enumerate().map(|(ordinal, device)| Accelerator::new(device, ordinal)).collect();
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    let line = |device: &Description| {
        let flaw = device.unusable.as_ref().map(|flaw| format!("; {flaw}")).unwrap_or_default();
        format!("{}: {} ({}, {}{flaw})", device.number, device.name, device.kind.name(), device.platform)
    };
    let problem = match wanted.as_str() {
        "" => "no device can be used".to_owned(),
        _ => format!("{VARIABLE}='{wanted}' names no usable device"),
    };
    Err(unavailable(format!("{problem}; the devices are {}", all.iter().map(line).collect::<Vec<_>>().join(", "))))
}

pub(super) fn accelerators() -> Result<&'static [Accelerator]> {
    static CHOSEN: LazyLock<Result<Vec<Accelerator>>> = LazyLock::new(|| choose(describe_all()?));
    CHOSEN.as_deref().map_err(Error::clone)
}

/// The usable devices that `KEELBACK_DEVICE` names, or all of them.
pub(crate) fn devices() -> Result<&'static [Device]> {
    static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();
    let accelerators = accelerators()?;
    Ok(DEVICES.get_or_init(|| accelerators.iter().map(|accelerator| Device::new(accelerator)).collect()))
}
