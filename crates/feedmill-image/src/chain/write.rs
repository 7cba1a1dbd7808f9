//! Does the last steps of a chain, the table and the layout, on the way into a batch.

use feedmill_core::{Data, Element, Result, with_items};

use super::{Chain, scale};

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
            (_, Data::U8(pixels), Data::F32(out))
                if let Some(scales) = &self.scales
                    && (!self.channels_first || channels == 1) =>
            {
                scale::extend(out, pixels, scales);
            }
            (Some(table), Data::U8(pixels), Data::F32(out)) => match channels {
                1 => look_up::<1>(table, pixels, self.channels_first, out),
                2 => look_up::<2>(table, pixels, self.channels_first, out),
                3 => look_up::<3>(table, pixels, self.channels_first, out),
                _ => look_up::<4>(table, pixels, self.channels_first, out),
            },
            (_, pixels, out) if self.channels_first => {
                with_items!(out, out => split_channels(pixels, channels, out));
            }
            (_, pixels, out) => out.extend_from(pixels)?,
        }
        Ok(())
    }
}

fn look_up<const N: usize>(table: &[[f32; 256]], pixels: &[u8], planar: bool, out: &mut Vec<f32>) {
    let (table, pixels) = (&table[..N], pixels.as_chunks::<N>().0);
    if planar {
        for (channel, table) in table.iter().enumerate() {
            out.extend(pixels.iter().map(|pixel| table[usize::from(pixel[channel])]));
        }
    } else {
        let map =
            |pixel: &[u8; N]| std::array::from_fn::<_, N, _>(|c| table[c][usize::from(pixel[c])]);
        out.extend(pixels.iter().flat_map(map));
    }
}

fn split_channels<T: Element>(pixels: &Data, channels: usize, out: &mut Vec<T>) {
    let pixels = T::items(pixels).expect("`write` checks the type");
    for channel in 0..channels {
        out.extend(pixels.chunks_exact(channels).map(|pixel| pixel[channel]));
    }
}
