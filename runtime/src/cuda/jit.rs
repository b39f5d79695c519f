//! The option list and logs of the driver's compiler, which loading and linking share.

use std::ffi::{CString, c_void};

use cudarc::driver::sys::{CUjit_option, CUresult};

use super::api::has_status;
use crate::{Error, JitOptions, Result};

const LOG_BYTES: usize = 64 * 1024;

/// The driver keeps pointers into this until it has finished compiling.
pub(super) struct JitSession {
    pub(super) keys: Vec<CUjit_option>,
    pub(super) values: Vec<*mut c_void>,
    info_log: Vec<u8>,
    error_log: Vec<u8>,
}

impl JitSession {
    pub(super) fn new(options: &JitOptions) -> Self {
        use CUjit_option::*;
        let (mut info_log, mut error_log) = (vec![0; LOG_BYTES], vec![0; LOG_BYTES]);
        let settings = [
            (CU_JIT_INFO_LOG_BUFFER, Some(info_log.as_mut_ptr() as usize)),
            (CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, Some(LOG_BYTES)),
            (CU_JIT_ERROR_LOG_BUFFER, Some(error_log.as_mut_ptr() as usize)),
            (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, Some(LOG_BYTES)),
            (CU_JIT_MAX_REGISTERS, options.max_registers.map(|count| count as usize)),
            (CU_JIT_OPTIMIZATION_LEVEL, options.optimization_level.map(|level| level.min(4) as usize)),
            (CU_JIT_GENERATE_DEBUG_INFO, options.debug_info.then_some(1)),
            (CU_JIT_GENERATE_LINE_INFO, options.line_info.then_some(1)),
            (CU_JIT_LOG_VERBOSE, options.verbose.then_some(1)),
        ];
        let (keys, values) = settings.into_iter().filter_map(|(key, value)| Some((key, value? as *mut c_void))).unzip();
        Self { keys, values, info_log, error_log }
    }

    pub(super) fn info_log(&self) -> String {
        log_text(&self.info_log)
    }

    /// Adds the log to a failure that the code caused. Other failures, such as an earlier kernel's fault, pass.
    pub(super) fn explain(&self, error: Error) -> Error {
        let log = log_text(&self.error_log);
        if has_status(&error, CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
            Error::Link(format!("{error}\n{log}\nThe PTX is newer than NVIDIA's driver; update the driver."))
        } else if !log.is_empty() {
            Error::Link(format!("{error}\n{log}"))
        } else if [CUresult::CUDA_ERROR_INVALID_IMAGE, CUresult::CUDA_ERROR_INVALID_PTX]
            .into_iter()
            .any(|status| has_status(&error, status))
        {
            Error::Link(error.to_string())
        } else {
            error
        }
    }
}

/// The text in a C string buffer.
pub(super) fn log_text(buffer: &[u8]) -> String {
    let text = buffer.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim_end().to_owned()
}

/// PTX must end in a NUL, and one after a binary image does no harm.
pub(super) fn terminated(image: &[u8]) -> Vec<u8> {
    [image, &[0]].concat()
}

pub(super) fn c_string(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|error| {
        Error::InvalidArgument(format!("text for CUDA holds a NUL character at byte {}", error.nul_position()))
    })
}

/// Without a byte order mark, and with `\n` for each line end: NVIDIA's tools read a comment on past a lone `\r`.
pub(super) fn plain_text(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let plain = |(at, &byte): (usize, &u8)| match byte {
        b'\r' => (text.get(at + 1) != Some(&b'\n')).then_some(b'\n'),
        other => Some(other),
    };
    text.iter().enumerate().filter_map(plain).collect()
}
