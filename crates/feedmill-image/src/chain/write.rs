//! Does the last steps of a chain, the table and the layout, on the way into a batch.

use feedmill_core::{Data, Element, Result, with_items};

use super::{Chain, scale};
use crate::{ImageView, Size, levels};

impl Chain<'_> {
    /// Does the steps, and appends the result to `out`.
    ///
    /// # Errors
    /// The encoded image is broken.
    ///
    /// # Panics
    /// `out` does not have the chain's [`dtype`](Chain::dtype).
    pub fn write(&self, out: &mut Data) -> Result<()> {
        assert_eq!(out.dtype(), self.dtype());
        let (pixels, channels) = (self.render()?, self.channels);
        match (&self.table, &*pixels, out) {
            (Some(tables), Data::U8(pixels), Data::F32(out)) => self.look_up(tables, pixels, out),
            (_, pixels, out) if self.channels_first => {
                with_items!(out, out => split_channels(pixels, channels, out));
            }
            (_, pixels, out) => out.extend_from(pixels)?,
        }
        Ok(())
    }

    fn look_up(&self, tables: &[[f32; 256]], pixels: &[u8], out: &mut Vec<f32>) {
        let in_a_row =
            |channels| ImageView::new(Size::new(1, pixels.len() / channels), channels, pixels);
        let is_like_first =
            |table: &[f32; 256]| table.map(f32::to_bits) == tables[0].map(f32::to_bits);
        match (&self.scales, self.channels) {
            _ if levels::is_fast() && !self.channels_first && tables.iter().all(is_like_first) => {
                levels::append(in_a_row(1), 0, &tables[0], out);
            }
            (Some(scales), channels) if !self.channels_first || channels == 1 => {
                scale::extend(out, pixels, scales);
            }
            (_, channels) if self.channels_first || channels == 1 => {
                for (channel, table) in tables.iter().enumerate() {
                    levels::append(in_a_row(channels), channel, table, out);
                }
            }
            (_, 2) => look_up_pixels::<2>(tables, pixels, out),
            (_, 3) => look_up_pixels::<3>(tables, pixels, out),
            _ => look_up_pixels::<4>(tables, pixels, out),
        }
    }
}

fn look_up_pixels<const N: usize>(tables: &[[f32; 256]], pixels: &[u8], out: &mut Vec<f32>) {
    let (tables, pixels) = (&tables[..N], pixels.as_chunks::<N>().0);
    let map =
        |pixel: &[u8; N]| std::array::from_fn::<_, N, _>(|c| tables[c][usize::from(pixel[c])]);
    out.extend(pixels.iter().flat_map(map));
}

fn split_channels<T: Element>(pixels: &Data, channels: usize, out: &mut Vec<T>) {
    let pixels = T::items(pixels).expect("`write` checks the type");
    for channel in 0..channels {
        out.extend(pixels.chunks_exact(channels).map(|pixel| pixel[channel]));
    }
}
