//! Each test runs on every device that is present. Tests that need a GPU say so when they are skipped.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use keelback_runtime::{
    Axis, Code, CpuKernel, CpuLayout, Device, Error, JitOptions, LaunchConfig, Limits, MemoryKind, StridedCopy, Target,
    choose_target, cuda,
};

fn devices() -> impl Iterator<Item = Device> {
    Target::ALL.iter().filter_map(|target| Device::open(*target, 0).ok())
}

fn gpu() -> Option<Device> {
    Device::open(Target::Cuda, 0).inspect_err(|error| eprintln!("skipped: {error}")).ok()
}

#[test]
fn targets_are_chosen_by_name() {
    let choice = choose_target(Some("cpu")).unwrap();
    assert_eq!((choice.target, choice.notice), (Target::Cpu, None));
    assert!(
        choose_target(Some("tpu")).unwrap_err().to_string().starts_with("unknown target 'tpu'; the targets are cuda")
    );
    assert_eq!(choose_target(Some("cuda")).is_ok(), Target::Cuda.devices().is_ok());
    assert_eq!(Device::open(Target::Cpu, 1).unwrap_err().to_string(), "there is no cpu device 1; found 1");
}

#[test]
fn impossible_shapes_are_explained() {
    let message = |grid: &[i64], block: &[i64]| {
        let checked = LaunchConfig::from_sizes(grid, block).and_then(|config| Limits::CUDA.check(&config));
        checked.err().map(|error| error.to_string().replace("invalid launch: ", ""))
    };
    assert_eq!(message(&[i32::MAX.into(), 65535, 65535], &[16, 1, 64]), None);
    assert_eq!(message(&[0], &[1]).unwrap(), "the grid size along x is 0; it must be 1 to 2147483647");
    assert_eq!(message(&[1, 65536], &[1]).unwrap(), "the grid size along y is 65536; it must be 1 to 65535");
    assert_eq!(message(&[1], &[32, 33]).unwrap(), "a block of 32 x 33 x 1 has 1056 threads; the limit is 1024");
    assert_eq!(message(&[1], &[-1]).unwrap(), "the block size -1 along x is negative");
    assert_eq!(message(&[1 << 32], &[1]).unwrap(), "the grid size 4294967296 along x is too large");
    assert_eq!(message(&[1, 1, 1, 1], &[1]).unwrap(), "the grid needs 1, 2 or 3 sizes, got 4");
}

#[test]
fn memory_of_each_kind_round_trips() {
    let kinds = [
        MemoryKind::Device,
        MemoryKind::Host { portable: false, write_combined: false },
        MemoryKind::Managed { attach_global: true },
    ];
    for (device, kind) in devices().flat_map(|device| kinds.map(|kind| (device, kind))) {
        let memory = device.allocate(kind, 6).unwrap();
        assert_eq!(memory.address() % 256, 0);
        memory.write(0, &[1, 2, 3, 4, 5, 6]).unwrap();
        memory.write(4, &[9, 9]).unwrap();
        assert_eq!(memory.to_vec().unwrap(), [1, 2, 3, 4, 9, 9]);
        assert!(memory.write(5, &[0, 0]).is_err() && memory.write(usize::MAX, &[0]).is_err());
        assert!(device.allocate(kind, 0).unwrap().to_vec().unwrap().is_empty());
    }
}

#[test]
fn running_out_of_memory_is_an_error() {
    for (device, size) in devices().flat_map(|device| [(device, 1 << 50), (device, usize::MAX)]) {
        assert!(matches!(device.allocate(MemoryKind::Device, size), Err(Error::OutOfMemory { .. })));
        assert_eq!(device.upload(&[7]).unwrap().to_vec().unwrap(), [7]);
    }
}

#[test]
fn strided_copies_match_a_loop_even_when_they_overlap() {
    let mut seed = 1u64;
    let mut below = |limit: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) % limit
    };
    let before: Vec<u8> = (0..1 << 19).map(|_| below(256) as u8).collect();
    for device in devices() {
        for _ in 0..60 {
            let item = [1, 2, 3, 4, 8, 16][below(6) as usize];
            let mut span = item;
            let axes: Vec<Axis> = (0..below(9))
                .map(|_| {
                    let (extent, to_stride) = (1 + below(3), span * [1, -1][below(2) as usize]);
                    span *= extent as i64;
                    Axis { extent, to_stride, from_stride: [to_stride, 0, item * 5, -item][below(4) as usize] }
                })
                .collect();
            let (to, from) = (1 << 17, [(1 << 17) + item, 3 << 17][below(2) as usize]);
            let mut pairs = vec![(to, from)];
            for axis in &axes {
                let along = |&(to, from): &(i64, i64)| {
                    (0..axis.extent as i64).map(move |i| (to + i * axis.to_stride, from + i * axis.from_stride))
                };
                pairs = pairs.iter().flat_map(along).collect();
            }
            let mut expected = before.clone();
            for (to, from) in pairs {
                expected[to as usize..][..item as usize].copy_from_slice(&before[from as usize..][..item as usize]);
            }
            let memory = device.upload(&before).unwrap();
            let at = |offset| memory.address() + offset as u64;
            let copy = StridedCopy::new(at(to), at(from), item as usize, axes);
            // SAFETY: the loop above stayed inside a buffer of the same size.
            unsafe { device.default_stream().copy(&copy) }.unwrap();
            assert!(memory.to_vec().unwrap() == expected, "{copy:?}");
        }
    }
}

#[test]
fn streams_run_callbacks_and_time_events() {
    for device in devices() {
        let stream = device.create_stream().unwrap();
        let (start, end) = (device.create_event(true).unwrap(), device.create_event(true).unwrap());
        assert!(start.elapsed_milliseconds(&end).is_err());
        let (sender, receiver) = mpsc::channel();
        start.record(&stream).unwrap();
        stream.add_callback(move |outcome| sender.send(outcome.is_ok()).unwrap()).unwrap();
        end.record(&stream).unwrap();
        device.default_stream().wait_for(&stream).unwrap();
        device.default_stream().synchronize().unwrap();
        assert!(receiver.try_recv().unwrap() && end.is_done().unwrap() && stream.is_idle().unwrap());
        assert!(start.elapsed_milliseconds(&end).unwrap() >= 0.0);
    }
}

/// Adds the second argument to the word at the first, once for each block.
unsafe extern "C" fn add_per_block(args: *const u64) {
    // SAFETY: the test passes two slots, the first an address of a word.
    unsafe { AtomicU64::from_ptr(*args as *mut u64).fetch_add(*args.add(1), Ordering::Relaxed) };
}

#[test]
fn the_cpu_launches_within_cudas_limits_and_not_after_a_fork() {
    let device = Device::open(Target::Cpu, 0).unwrap();
    let layout = CpuLayout { parameter_slots: 2, shared_bytes: 1024, ..CpuLayout::default() };
    let code = CpuKernel::new(add_per_block as *const _, layout, Arc::new(()));
    let kernel = device.load(Code::Cpu(code), &JitOptions::default()).unwrap().kernel("add").unwrap();
    let total = device.upload(&[0; 8]).unwrap();
    // SAFETY: the slots are what `add_per_block` reads.
    let launch = |config| unsafe { kernel.launch(&config, &device.default_stream(), &[total.address(), 7]) };
    let config = LaunchConfig::new([3, 2, 1], [32, 1, 1]);
    launch(config).unwrap();
    let error = launch(config.with_dynamic_shared_bytes(227 * 1024)).unwrap_err();
    assert!(error.to_string().contains("1024 bytes of static and 232448 bytes of dynamic shared memory"), "{error}");
    assert_eq!(total.to_vec().unwrap(), 42u64.to_le_bytes());

    let mut status = -1;
    // SAFETY: the child takes no lock and allocates nothing before it exits.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(!matches!(launch(config), Err(Error::Forked(Target::Cpu))) as i32),
            child => libc::waitpid(child, &raw mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

/// Stores `bias * factor` by way of the last word of its dynamic shared memory.
const PTX: &str = "
.version 7.0
.target sm_70
.address_size 64
.extern .shared .align 4 .b8 dynamic[];
.visible .global .u32 bias = 5;
.visible .entry store(.param .u64 out, .param .u32 factor) {
    .reg .u32 %value, %factor, %at, %size;
    .reg .u64 %out;
    ld.global.u32 %value, [bias]; ld.param.u32 %factor, [factor]; mul.lo.u32 %value, %value, %factor;
    mov.u32 %at, dynamic; mov.u32 %size, %dynamic_smem_size; add.u32 %at, %at, %size;
    st.volatile.shared.u32 [%at+-4], %value; ld.volatile.shared.u32 %value, [%at+-4];
    ld.param.u64 %out, [out]; st.u32 [%out], %value;
    ret;
}";

#[test]
fn ptx_runs_with_globals_and_large_shared_memory() {
    let Some(device) = gpu() else { return };
    let module = device.load(Code::Cuda(PTX.as_bytes()), &JitOptions::default()).unwrap();
    let (kernel, out) = (module.kernel("store").unwrap(), device.upload(&[0; 4]).unwrap());
    assert!(module.kernel("other").is_err());
    module.global("bias").unwrap().write(0, &7u32.to_le_bytes()).unwrap();
    // SAFETY: the slots match the parameters of `store`.
    let launch = |config, factor| unsafe { kernel.launch(&config, &device.default_stream(), &[out.address(), factor]) };
    let one = LaunchConfig::new([1; 3], [1; 3]).with_dynamic_shared_bytes(4);
    for (config, factor) in [(one, 2), (one.with_dynamic_shared_bytes(60_000), 3), (one.with_cooperative(true), 4)] {
        launch(config, factor).unwrap();
        assert_eq!(out.to_vec().unwrap(), (7 * factor as u32).to_le_bytes());
    }
    assert!(matches!(launch(one.with_dynamic_shared_bytes(1 << 20), 0), Err(Error::InvalidLaunch(_))));
    let mut crowded = one.with_cooperative(true);
    crowded.grid[0] = kernel.max_cooperative_blocks(1, 4).unwrap() + 1;
    assert!(matches!(launch(crowded, 0), Err(Error::InvalidLaunch(_))));
}

#[test]
fn bad_ptx_gives_the_drivers_log() {
    let Some(device) = gpu() else { return };
    let error =
        device.load(Code::Cuda(PTX.replace("mul.lo", "mull").as_bytes()), &JitOptions::default()).err().unwrap();
    assert!(matches!(&error, Error::Link(log) if log.contains("mull")), "{error}");
}

#[test]
fn cuda_c_links_with_and_without_lto() {
    let Some(device) = gpu() else { return };
    if let Err(error) = cuda::nvrtc_version() {
        return eprintln!("skipped: {error}");
    }
    let caller = "extern __device__ int twice(int); extern \"C\" __global__ void k(int* p) { *p = twice(*p); }";
    let caller = cuda::Input::new(cuda::InputKind::Source, "caller.cu", caller);
    for (ltoir, kind) in [(false, cuda::InputKind::Ptx), (true, cuda::InputKind::LtoIr)] {
        let mut options = cuda::SourceOptions::new(device.info().compute_capability);
        options.ltoir = ltoir;
        let callee = cuda::compile_source(b"__device__ int twice(int x) { return 2 * x; }", "callee.cu", &options);
        let inputs = [caller.clone(), cuda::Input::new(kind, "callee", callee.unwrap().code)];
        let linked = match cuda::link(device, &inputs, &JitOptions::default()) {
            Err(error @ Error::MissingComponent { .. }) => return eprintln!("skipped: {error}"),
            linked => linked.unwrap(),
        };
        let kernel = device.load(Code::Cuda(&linked.cubin), &JitOptions::default()).unwrap().kernel("k").unwrap();
        let value = device.upload(&21i32.to_le_bytes()).unwrap();
        // SAFETY: the slot matches the parameter of `k`.
        unsafe { kernel.launch(&LaunchConfig::new([1; 3], [1; 3]), &device.default_stream(), &[value.address()]) }
            .unwrap();
        assert_eq!(value.to_vec().unwrap(), 42i32.to_le_bytes());
    }
    let error = cuda::link(device, &[caller], &JitOptions::default()).unwrap_err();
    assert!(matches!(&error, Error::Link(log) if log.contains("twice")), "{error}");
}

fn load_opencl(source: &str) -> Option<Result<keelback_runtime::Module, Error>> {
    let device = Device::open(Target::OpenCl, 0).inspect_err(|error| eprintln!("skipped: {error}")).ok()?;
    Some(device.load(Code::OpenCl(format!("// keelback-opencl 1\n{source}").as_bytes()), &JitOptions::default()))
}

#[test]
fn opencl_kernels_take_views_and_run_in_order_with_the_default_stream() {
    let source = "// kernel step_: _ buffer 4 shared
        __kernel void step_(__global char *data, long offset, int factor, __local char *shared, long size) {
            __global int *value = (__global int *)(data + offset);
            *value = *value * factor + size;
        }";
    let Some(module) = load_opencl(source) else { return };
    let kernel = module.unwrap().kernel("step").unwrap();
    let device = kernel.module().device();
    let (memory, streams) =
        (device.upload(&[0; 8]).unwrap(), [device.create_stream().unwrap(), device.default_stream()]);
    let config = LaunchConfig::new([1; 3], [1; 3]);
    // Holds the first launch back, so that the others would overtake it if they could.
    streams[0].add_callback(|_| std::thread::sleep(std::time::Duration::from_millis(50))).unwrap();
    for digit in 1..=4 {
        let (config, stream) = (config.with_dynamic_shared_bytes(digit), &streams[(digit as usize + 1) % 2]);
        // SAFETY: the slots match the kernel's line.
        unsafe { kernel.launch(&config, stream, &[0, memory.address() + 4, 10]) }.unwrap();
    }
    assert_eq!(memory.to_vec().unwrap()[4..], 1234i32.to_le_bytes());
    // SAFETY: the launch is refused.
    let error = unsafe { kernel.launch(&config, &streams[1], &[0, (&raw const config) as u64, 10]) }.unwrap_err();
    assert!(error.to_string().contains("is not in an OpenCL buffer"), "{error}");
}

#[test]
fn opencl_names_a_missing_feature_and_shows_the_drivers_log() {
    let Some(outcome) = load_opencl("// needs cl_khr_fp128: k.py:3:5: float128\n") else { return };
    let message = outcome.err().unwrap().to_string();
    assert!(message.starts_with("k.py:3:5: float128 needs cl_khr_fp128, which the OpenCL device"), "{message}");
    let error = load_opencl("__kernel void k() { misspelt = 1; }").unwrap().err().unwrap();
    assert!(matches!(&error, Error::Link(log) if log.contains("misspelt")), "{error}");
}
