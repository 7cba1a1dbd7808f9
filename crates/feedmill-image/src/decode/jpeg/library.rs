//! Decodes any JPEG file with libjpeg-turbo's decoder, as `mozjpeg-sys` builds it.
//!
//! The library reports an error by calling a function that must not return. Ours unwinds to
//! [`decode`], which is defined: the C code is compiled with unwind tables, every function on the
//! way is declared `C-unwind`, and the C frames own nothing that destroying the decoder misses.

use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use feedmill_core::Result;
use mozjpeg_sys::{self as sys, J_COLOR_SPACE as Space, J_DCT_METHOD as Dct};

use crate::decode::samples::{ColourModel, Samples};
use crate::{DecodeOptions, Image, ImageFormat, ImageView, Rect, Size};

/// Each scan of a progressive file costs a pass over the image, so a small file could take hours.
const MAX_SCANS: c_int = 500;

/// The codes of the warnings about stray bytes and unusual headers. Any other warning is taken to
/// mean wrong pixels.
const HARMLESS: [sys::J_MESSAGE_CODE; 5] = [
    sys::JWRN_ADOBE_XFORM,
    sys::JWRN_BOGUS_PROGRESSION,
    sys::JWRN_EXTRANEOUS_DATA,
    sys::JWRN_JFIF_MAJOR,
    sys::JWRN_NOT_SEQUENTIAL,
];

/// Why this build decodes some JPEG files more slowly than it could, if it does.
pub fn slow_jpeg_reason() -> Option<&'static str> {
    unsafe extern "C" {
        /// The library has this function with or without its assembly code.
        safe fn jsimd_can_ycc_rgb() -> c_int;
    }
    (cfg!(target_arch = "x86_64") && jsimd_can_ycc_rgb() == 0).then_some(
        "this build of Feedmill decodes some JPEG files more slowly than it could, because `nasm` \
         was missing when it was compiled; install `nasm` and build it afresh",
    )
}

struct LibraryError(String);

fn fail(cause: impl Into<String>) -> ! {
    resume_unwind(Box::new(LibraryError(cause.into())))
}

fn message(common: &mut sys::jpeg_common_struct) -> String {
    // The binding gives this function a shorter buffer than it fills, and a shared one.
    type Write = unsafe extern "C-unwind" fn(&mut sys::jpeg_common_struct, *mut c_char);
    let mut text = [0u8; 200];
    // SAFETY: `err` is the manager that `jpeg_std_error` filled. `Write` is the C signature, and
    // the buffer has the library's JMSG_LENGTH_MAX bytes.
    unsafe {
        if let Some(write) = (*common.err).format_message {
            std::mem::transmute::<*const (), Write>(write as _)(common, text.as_mut_ptr().cast());
        }
    }
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
}

extern "C-unwind" fn on_error(common: &mut sys::jpeg_common_struct) {
    fail(message(common));
}

extern "C-unwind" fn on_message(common: &mut sys::jpeg_common_struct, level: c_int) {
    // SAFETY: `err` is the manager that `jpeg_std_error` filled.
    let code = unsafe { (*common.err).msg_code } as sys::J_MESSAGE_CODE;
    let is_warning = level < 0;
    if is_warning && !HARMLESS.contains(&code) {
        fail(message(common));
    }
}

/// The library's decoder. Dropping it frees its memory, also while unwinding.
struct Decompressor(sys::jpeg_decompress_struct);

impl Drop for Decompressor {
    fn drop(&mut self) {
        // SAFETY: the struct is zeroed or was set up by the library; it takes either.
        unsafe { sys::jpeg_destroy_decompress(&mut self.0) }
    }
}

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Result<Image> {
    match catch_unwind(AssertUnwindSafe(|| read(bytes, options, region))) {
        Ok(samples) => samples.convert(region.size.whole(), options),
        Err(payload) => match payload.downcast::<LibraryError>() {
            Ok(failure) => Err(ImageFormat::Jpeg.broken(failure.0)),
            Err(other) => resume_unwind(other),
        },
    }
}

fn read(bytes: &[u8], options: &DecodeOptions, wanted: Rect) -> Samples {
    // SAFETY: zero is valid for every field of both structs. `errors` and `bytes` outlive the
    // decoder, which does not move. The calls are in the order that the library documents, and
    // each row that it is given has room for `output_width` pixels.
    unsafe {
        let mut errors: sys::jpeg_error_mgr = std::mem::zeroed();
        sys::jpeg_std_error(&mut errors);
        errors.error_exit = Some(on_error);
        errors.emit_message = Some(on_message);
        let mut decoder = Decompressor(std::mem::zeroed());
        let info = &mut decoder.0;
        info.common.err = &raw mut errors;
        sys::jpeg_create_decompress(info);
        let Ok(length) = bytes.len().try_into() else { fail("it is too large") };
        sys::jpeg_mem_src(info, bytes.as_ptr(), length);
        sys::jpeg_read_header(info, 1);
        let size = Size::new(info.image_height as usize, info.image_width as usize);
        let reduction = options.reduction(size);
        if !wanted.fits(size.reduced(reduction)) || size.area() > options.max_pixels {
            fail("it states two sizes");
        }
        (info.scale_num, info.scale_denom) = (1, reduction as u32);
        let size = size.reduced(reduction);
        // A reduced image is small, so all its columns and its rows from the top are decoded.
        let region = match reduction {
            1 => wanted,
            _ => Rect::spanning(0..wanted.rows().end, 0..size.width),
        };
        let (space, model) = match (info.num_components, options.channels) {
            (4, _) => (Space::JCS_CMYK, ColourModel::Cmyk),
            (1, 0) | (_, 1) => (Space::JCS_GRAYSCALE, ColourModel::Direct(1)),
            _ => (Space::JCS_RGB, ColourModel::Direct(3)),
        };
        info.out_color_space = space;
        info.dct_method = if options.precise { Dct::JDCT_ISLOW } else { Dct::JDCT_IFAST };
        let mut progress: sys::jpeg_progress_mgr = std::mem::zeroed();
        // The binding declares a reference to the common part, which would not reach the scan's
        // number. The library passes a pointer to the whole decompressor, with the same ABI.
        type Monitor = unsafe extern "C-unwind" fn(&mut sys::jpeg_common_struct);
        let monitor = std::mem::transmute::<*const (), Monitor>(count_scans as *const ());
        progress.progress_monitor = Some(monitor);
        info.common.progress = &raw mut progress;
        sys::jpeg_start_decompress(info);
        info.common.progress = std::ptr::null_mut();

        // Upsampling blends neighbours, so the columns at a cut differ from a whole decode.
        let margin = if info.max_h_samp_factor > 1 { 4 } else { 0 };
        let mut left = region.left.saturating_sub(margin) as u32;
        let mut width = (region.columns().end + margin).min(size.width) as u32 - left;
        sys::jpeg_crop_scanline(info, &mut left, &mut width);
        sys::jpeg_skip_scanlines(info, region.top as u32);
        let channels = info.output_components as usize;
        let decoded = Size::new(region.size.height, info.output_width as usize);
        let stride = decoded.width * channels;
        let mut data = vec![0; decoded.height * stride];
        let mut rows: Vec<*mut u8> =
            data.chunks_exact_mut(stride).map(<[u8]>::as_mut_ptr).collect();
        let mut rest = rows.as_mut_slice();
        while !rest.is_empty() {
            match sys::jpeg_read_scanlines(info, rest.as_mut_ptr(), rest.len() as u32) {
                0 => fail(super::CUT_SHORT),
                done => rest = &mut rest[done as usize..],
            }
        }
        if decoded != wanted.size {
            let part = Rect::new(wanted.top - region.top, wanted.left - left as usize, wanted.size);
            data = ImageView::new(decoded, channels, &data).crop(part).to_image().into_pixels();
        }
        // Adobe stores inks inverted. Pillow takes every file to be Adobe's; TensorFlow looks.
        let adobe = || super::JpegSegments::new(bytes).any(|(_, body)| body.starts_with(b"Adobe"));
        if channels == 4 && (options.precise || adobe()) {
            data.iter_mut().for_each(|ink| *ink = !*ink);
        }
        Samples { size: wanted.size, bits: 8, model, data }
    }
}

/// Refuses a file of more than [`MAX_SCANS`] scans. The library calls it as it goes.
///
/// # Safety
/// `decoder` points to a whole decompressor.
unsafe extern "C-unwind" fn count_scans(decoder: *mut sys::jpeg_decompress_struct) {
    // SAFETY: the caller vouches for the pointer.
    if unsafe { (*decoder).input_scan_number } > MAX_SCANS {
        fail(format!("it has more than {MAX_SCANS} scans"));
    }
}
