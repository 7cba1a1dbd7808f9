//! Does the steps of a chain that move pixels: decoding, cropping, resizing and mirroring.

use std::borrow::Cow;

use feedmill_core::simd::widest;
use feedmill_core::{DType, Data, Element, Result, with_items};

use super::{Chain, ChainSource, PendingResize, Resampler, to_floats};
use crate::sink::RowSink;
use crate::{DecodeOptions, Image, ImageFormat, ImageView, Rect, Size, pillow, resize};

impl Chain<'_> {
    /// The pixels before the table and the layout.
    pub(super) fn render(&self) -> Result<Cow<'_, Data>> {
        let (from, channels) = (self.region.size, self.channels);
        let Some(PendingResize { to, resampler, window }) = self.resize else {
            let (data, size, rect) = self.fetch(from.whole())?;
            if rect.size == size && !self.mirrored {
                return Ok(data);
            }
            return Ok(Cow::Owned(with_items!(&*data, items => {
                copy(ImageView::new(size, channels, items).crop(rect), self.mirrored)
            })));
        };
        if let Some(grey) = self.in_grey() {
            let Data::U8(levels) = &*grey.render()? else { unreachable!("it is decoded") };
            return Ok(Cow::Owned(Data::U8(widest(
                #[inline(always)]
                || Vec::from_iter(levels.iter().map(|&level| [level; 3])).into_flattened(),
            ))));
        }
        Ok(Cow::Owned(match resampler {
            Resampler::TensorFlow { method, antialias } => {
                let plan =
                    resize::ResizePlan::new(from, to, method, antialias, window, self.mirrored);
                #[cfg(target_arch = "x86_64")]
                if let Some(linear) =
                    self.stream_into(plan.needs(), resize::BilinearSink::new(&plan, channels))?
                {
                    return Ok(Cow::Owned(wrap(linear.finish())));
                }
                let (data, size, rect) = self.fetch(plan.needs())?;
                macro_rules! source {
                    ($items:expr) => {
                        ImageView::new(size, channels, $items).crop(rect)
                    };
                }
                match &*data {
                    data if plan.picks() => with_items!(data, all => wrap(plan.pick(source!(all)))),
                    Data::U8(items) => wrap(plan.blend(source!(items))),
                    Data::F32(items) => wrap(plan.blend(source!(items))),
                    data => with_items!(data, items => {
                        narrow_like(items, plan.blend(source!(&to_floats(items))).pixels())
                    }),
                }
            }
            Resampler::Pillow(filter) => {
                let sides = |size: Size| [size.height, size.width];
                let plan = pillow::Resize::new(sides(from), sides(to), filter)
                    .plan_window([window.rows(), window.columns()]);
                let [rows, columns] = plan.needs();
                let needs = Rect::spanning(rows, columns);
                let sink = match &self.source {
                    ChainSource::Encoded { header, .. } => {
                        plan.start(channels, header.format != ImageFormat::Jpeg)
                    }
                    ChainSource::Pixels { .. } => None,
                };
                let pixels = if let Some(sink) = self.stream_into(needs, sink)? {
                    sink.finish()
                } else {
                    let (data, size, rect) = self.fetch(needs)?;
                    let Data::U8(pixels) = &*data else { unreachable!("`resize` checks the type") };
                    let first = (rect.top * size.width + rect.left) * channels;
                    plan.run(&pixels[first..], size.width * channels, channels)
                };
                match self.mirrored {
                    true => copy(ImageView::new(window.size, channels, &pixels), true),
                    false => Data::U8(pixels),
                }
            }
        }))
    }

    /// This chain on one channel, if a grey file is wanted as RGB.
    fn in_grey(&self) -> Option<Chain<'_>> {
        let ChainSource::Encoded { bytes, options, header } = self.source else { return None };
        (header.is_grey && self.channels == 3).then(|| {
            let options = DecodeOptions { channels: 1, ..options };
            let whole =
                Chain::new(ChainSource::Encoded { bytes, options, header }, header.size(), 1);
            Chain { region: self.region, resize: self.resize, mirrored: self.mirrored, ..whole }
        })
    }

    /// Gives `sink` the rows of this box of the region. `None` without a sink or an 8-bit source.
    fn stream_into<S: RowSink>(&self, rect: Rect, sink: Option<S>) -> Result<Option<S>> {
        let is_other =
            matches!(&self.source, ChainSource::Pixels { data, .. } if data.dtype() != DType::U8);
        let Some(mut sink) = sink.filter(|_| !is_other) else { return Ok(None) };
        if let ChainSource::Encoded { bytes, options, header } = &self.source {
            if header.stream(bytes, options, self.region.part(rect), &mut sink).is_some() {
                return Ok(Some(sink));
            }
            sink.restart();
        }
        let (data, size, rect) = self.fetch(rect)?;
        let Data::U8(pixels) = &*data else { unreachable!("it is 8-bit") };
        let rows = ImageView::new(size, self.channels, pixels).crop(rect).rows();
        rows.enumerate().for_each(|(y, row)| sink.take(y, row));
        Ok(Some(sink))
    }

    /// Pixels that hold this box of the region, with their size and the box's place in them.
    fn fetch(&self, rect: Rect) -> Result<(Cow<'_, Data>, Size, Rect)> {
        let rect = self.region.part(rect);
        Ok(match &self.source {
            ChainSource::Pixels { data, size } => (Cow::Borrowed(&**data), *size, rect),
            ChainSource::Encoded { bytes, options, header } => {
                let image = header.decode(bytes, options, rect)?;
                (Cow::Owned(wrap(image)), rect.size, rect.size.whole())
            }
        })
    }
}

fn wrap<T: Element>(image: Image<T>) -> Data {
    T::wrap(image.into_pixels())
}

fn narrow_like<T: Element>(_like: &[T], values: &[f32]) -> Data {
    T::wrap(values.iter().map(|&value| T::from_f64(value.into())).collect())
}

fn copy<T: Element>(view: ImageView<T>, mirrored: bool) -> Data {
    let mut image = view.to_image();
    if mirrored {
        for row in image.pixels_mut().chunks_exact_mut(view.size().width * view.channels()) {
            if view.channels() == 3 {
                row.as_chunks_mut::<3>().0.reverse();
            } else {
                row.reverse();
                row.chunks_exact_mut(view.channels()).for_each(<[T]>::reverse);
            }
        }
    }
    wrap(image)
}
