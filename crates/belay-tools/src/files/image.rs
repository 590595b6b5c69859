//! Images, within what providers accept: one that is refused would fail every later request.

use belay::model::{Image, Part};

/// 5 MiB, once it is in base64.
pub const MAX_IMAGE: usize = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

/// `file` as an image, or a note on why it is not shown. `None` if it is no image.
pub fn image_part(file: &[u8]) -> Option<Part> {
    let media_type = Image::media_type_of(file)?;
    let fault = match imagesize::blob_size(file) {
        _ if file.len() > MAX_IMAGE => "is over 3.75 MiB: make a smaller copy".into(),
        Ok(size) if size.width.max(size.height) > MAX_SIDE => {
            format!("is over {MAX_SIDE} pixels wide or high: make a smaller copy")
        }
        Ok(size) if size.width.min(size.height) > 0 && is_whole(media_type, file) => {
            return Some(Image::new(media_type, file).into());
        }
        _ => "is damaged".into(),
    };
    Some(format!("[Not shown: this {media_type} {fault}.]").into())
}

/// Catches a file that was cut short, as by a download that broke off.
fn is_whole(media_type: &str, file: &[u8]) -> bool {
    let has = |trailer: &[u8]| memchr::memmem::rfind(file, trailer).is_some();
    match media_type {
        "image/png" => has(b"IEND"),
        "image/jpeg" => has(&[0xff, 0xd9]),
        _ => true,
    }
}
