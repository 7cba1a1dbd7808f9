//! The task `dino`, and the masks of its iBOT objective.

use feedmill_core::random::hash;
use feedmill_core::{Array, Data, Error, Name, Record, Result, Value};
use feedmill_image::Size;
use feedmill_image::transforms::{Bounds, masks};
use feedmill_op::assets::Home;
use feedmill_op::{
    Literal, ModelName, Positive, Probability, Quoted, Traits, Verdict, builds, declare, from_arg,
    join,
};
use serde_json::json;

use super::layout;
use super::regions::Shares;
use crate::batch::IS_REAL;
use crate::closures::{ALSO_BATCHES, Usage};
use crate::image_text::{IMAGE_FIELDS, IMAGENET_MOMENTS, find, hub_name, moments_of};
use crate::tokens::flat;

const GLOBAL: &str = "collated_global_crops";
const LOCAL: &str = "collated_local_crops";
const MASK_FIELDS: [&str; 5] =
    ["collated_masks", "mask_indices_list", "masks_weight", "upperbound", "n_masked_patches"];

/// The chances of blur for the first global crop, the second, and the local ones.
struct Chances([f64; 3]);

from_arg!(Chances, "three numbers from 0 to 1", "Sequence[float]", |value| {
    let chance = |value: &Literal| Probability::from_arg(value).map(|chance| chance.0);
    let [first, second, local] = value.items()? else { return None };
    Some(Chances([chance(first)?, chance(second)?, chance(local)?]))
});

declare! {
    /// DINO's global and local crops from one decode, and iBOT's masks, as DINOv3 makes them.
    ///
    /// A batch holds `collated_global_crops` and `collated_local_crops` (float32, channels first,
    /// crop by crop), and the fields of `ibot_masks`.
    ///
    /// Example: `read("photos") | dino(local_crops=4) | batch(2)`
    Dino as "dino" {
        /// A hub name or a folder, whose patch size, mean and deviation are taken; by default they
        /// are 16 and ImageNet's.
        model: Option<ModelName> = "None",
        /// The side of the two global crops.
        global_size: Positive = "224",
        /// The side of the local crops; by default 96, rounded up to whole patches.
        local_size: Option<Positive> = "None",
        /// How many local crops there are. With 0, their field is left out.
        local_crops: u64 = "8",
        /// A global crop's least and greatest share of the image's area.
        global_scale: Shares = "(0.32, 1.0)",
        /// Likewise for a local crop.
        local_scale: Shares = "(0.05, 0.32)",
        /// The chances of blur for the first global crop, the second, and the local ones. The default
        /// is what DINOv2's and DINOv3's code does. The papers have (1.0, 0.1, 0.5).
        blur: Chances = "(0.0, 0.9, 0.5)",
        /// Overrides the model's patch size.
        patch_size: Option<Positive> = "None",
        /// The least and the greatest share of a masked crop's patches.
        mask_ratio: Shares = "(0.1, 0.5)",
        /// The share of a batch's global crops that are masked.
        mask_probability: Probability = "0.5",
        /// The field that holds the encoded image; by default `image`, `jpg`, `jpeg`, `png` or `webp`.
        image_key: Option<Name> = "None",
        /// Turns each image upright as its EXIF orientation says.
        exif: bool = "True",
    }
}

builds!(Dino, |op, builder| {
    let (patch, [mean, std]) = op.model_settings()?;
    if op.model.is_some() {
        builder.assets.digests.push(hash(json!([patch, mean, std]).to_string().as_bytes()));
    }
    let (global, locals) = (op.global_size.0, op.local_crops);
    let local = op.local_size.map_or(96usize.next_multiple_of(patch), |side| side.0);
    for (name, side) in [("global_size", global), ("local_size", local)] {
        if !side.is_multiple_of(patch) {
            let cause = format!("`{name}` is {side}, which is no multiple of a patch's {patch}");
            return Err(Error::recipe(cause));
        }
    }
    if locals > 256 {
        return Err(Error::recipe("`local_crops` must be at most 256"));
    }
    let pair = |Shares(Bounds(least, most))| format!("({least:?}, {most:?})");
    let crop = |side: usize, scale: Shares, blur: f64| {
        format!(
            "random_resized_crop({side}, scale={}, interpolation=\"bicubic\") | flip_lr \
             | color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8) | grayscale(p=0.2) \
             | gaussian_blur(9, p={blur:?})",
            pair(scale)
        )
    };
    let [first, second] = [0, 1].map(|at| crop(global, op.global_scale, op.blur.0[at]));
    let mut steps = vec![
        find(&op.image_key, IMAGE_FIELDS, "image", ""),
        format!("decode(precise=True, exif={})", Literal::Bool(op.exif)),
        format!("views(2, [{first}, {second} | solarize(p=0.2)], outkey={})", Quoted(GLOBAL)),
    ];
    let mut fields = vec![Quoted(GLOBAL)];
    if locals > 0 {
        let each = crop(local, op.local_scale, op.blur.0[2]);
        steps.push(format!("views({locals}, {each}, outkey={})", Quoted(LOCAL)));
        fields.push(Quoted(LOCAL));
    }
    steps.push(format!("keep({})", join(&fields)));
    steps.extend(fields.iter().map(|field| {
        format!("collate_views(normalize({mean:?}, {std:?}) | channels_first, key={field})")
    }));
    let (ratio, probability) = (pair(op.mask_ratio), op.mask_probability.0);
    steps.push(format!("ibot_masks({patch}, {ratio}, {probability:?})"));
    crate::preset(&steps)
});

impl Dino {
    /// The side of a patch, and the mean and the deviation of each channel.
    fn model_settings(&self) -> Result<(usize, [[f64; 3]; 2])> {
        let given = self.patch_size.map(|side| side.0);
        let Some(ModelName(name)) = &self.model else {
            return Ok((given.unwrap_or(16), IMAGENET_MOMENTS));
        };
        let name = &hub_name(name);
        let (home, _) = Home::of(name)?;
        let config = home.json(name, "config.json")?;
        // timm says it only in a name such as `vit_small_patch14_dinov2`.
        let named = || {
            let mut parts = config["architecture"].as_str()?.split('_');
            parts.find_map(|part| part.strip_prefix("patch")?.parse::<u64>().ok())
        };
        let own = config["patch_size"].as_u64().or(config["vision_config"]["patch_size"].as_u64());
        let own = own.or_else(named).filter(|side| (1..1 << 16).contains(side));
        let patch = given.or(own.map(|side| side as usize)).ok_or_else(|| {
            Error::recipe(format!("`{name}` does not say how large its patches are"))
                .hint("pass `patch_size`")
        })?;
        Ok((patch, moments_of(&home, name, &config)?))
    }
}

declare! {
    /// Masks patches of some of a batch's images, for iBOT's objective, as DINOv3 does.
    ///
    /// It adds `collated_masks` (bool, images x patches), `mask_indices_list` (where that is True,
    /// flat), `masks_weight` (for each of those, one over its image's count), and their number as
    /// `upperbound` and in the array `n_masked_patches`. The masks' sizes are evenly spaced. Each
    /// grows by rectangles, and single patches complete it.
    ///
    /// Example: `read("photos") | decode | resize(224) | batch(4) | ibot_masks(16, key="image")`
    IbotMasks as "ibot_masks" {
        /// The side of a patch, in pixels.
        patch_size: Positive,
        /// The least and the greatest share of a masked image's patches.
        ratio: Shares = "(0.1, 0.5)",
        /// The share of the images that are masked.
        probability: Probability = "0.5",
        /// The images, in either layout.
        key: Name = r#""collated_global_crops""#,
    }
}

builds!(IbotMasks, |op, _| {
    let IbotMasks { patch_size: Positive(patch), ratio, probability, key } = op;
    let usage = Usage::new([key.clone()], Traits { random: true, ..ALSO_BATCHES });
    usage.replacing(MASK_FIELDS.map(Name::from)).on_batches(move |batch, cx| {
        let Value::Array(images) = batch.need(&key)? else {
            return Err(Error::data(format!("`{key}` holds no batch of decoded images")));
        };
        let ((size, _), count) = (layout(images)?, images.shape()[0]);
        if !size.height.is_multiple_of(patch) || !size.width.is_multiple_of(patch) {
            return Err(Error::data(format!("images of {size} are no whole patches of {patch}")));
        }
        let grid = Size::new(size.height / patch, size.width / patch);
        // Each view has all the rows in turn, and filler gets no mask.
        let flags = flat::<bool>(batch, &IS_REAL).unwrap_or(&[true]);
        let is_real: Vec<_> = flags.iter().copied().cycle().take(count).collect();
        let real = is_real.iter().filter(|&&it| it).count();
        let masked = (real as f64 * probability.0) as usize;
        let mut drawn = masks::of_batch(grid, [real, masked], ratio.0, &mut cx.rng()).into_iter();
        let mask = |&is_real: &bool| {
            is_real.then(|| drawn.next()).flatten().unwrap_or_else(|| vec![false; grid.area()])
        };
        set_masks(batch, &Vec::from_iter(is_real.iter().map(mask)));
        Ok(Verdict::Keep)
    })
});

fn set_masks(batch: &mut Record, masks: &[Vec<bool>]) {
    let flat = masks.concat();
    let indices: Vec<i64> = (0..).zip(&flat).filter(|(_, on)| **on).map(|(at, _)| at).collect();
    let counts = masks.iter().map(|mask| mask.iter().filter(|&&on| on).count());
    let weights: Vec<f32> =
        counts.flat_map(|count| std::iter::repeat_n(1.0 / count as f32, count)).collect();
    let total = indices.len() as i64;
    let values: [Value; 5] = [
        Array::new(&[masks.len(), masks[0].len()], Data::Bool(flat)).into(),
        indices.into(),
        weights.into(),
        total.into(),
        vec![total].into(),
    ];
    MASK_FIELDS.into_iter().zip(values).for_each(|(name, value)| batch.set(name, value));
}
