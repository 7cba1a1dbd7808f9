//! Several draws of one decoded image, and their place in a batch.

use feedmill_core::random::Key;
use feedmill_core::{Array, Data, Element, Error, Fields, Name, Record, Result, Value, with_items};
use feedmill_image::Chain;
use feedmill_op::{
    Action, Builder, Context, Field, ImageStage, Keys, Literal, Map, Node, Recipe, Schema, Syntax,
    Traits, Verdict, builds, declare, from_arg,
};

use crate::closures::{ALSO_BATCHES, Usage};

/// What the steps of a view call their image.
const IMAGE: Name = Name::new_inline("image");

pub(super) struct Count(pub usize);

from_arg!(Count, "a whole number from 1 to 256", "int", |value| {
    u64::from_arg(value).filter(|count| (1..=256).contains(count)).map(|n| Count(n as usize))
});

/// Steps, as they are or in a string.
struct Steps(Literal);

from_arg!(Steps, "steps, as in `random_resized_crop(224) | flip_lr`", "str | Pipeline", |value| {
    matches!(value, Literal::Pipeline(_) | Literal::Str(_)).then(|| Steps(value.clone()))
});

struct StepsOfEach(Vec<Steps>);

from_arg!(
    StepsOfEach,
    "steps, as in `random_resized_crop(224) | flip_lr`, or a list of those",
    "str | Pipeline | Sequence[str | Pipeline]",
    |value| {
        let all = value.items().unwrap_or(std::slice::from_ref(value));
        all.iter().map(Steps::from_arg).collect::<Option<_>>().map(StepsOfEach)
    }
);

impl Steps {
    /// The ops, for the image in the field `input`, and what is known of the image after them.
    fn build(self, input: &Name, outer: &Builder) -> Result<(Vec<Node>, Field)> {
        let recipe = match self.0 {
            Literal::Pipeline(recipe) => recipe,
            text => {
                let text = text.as_str().unwrap_or_default();
                Recipe::parse(text, None, &crate::all(), &Syntax::default())?
            }
        };
        let mut builder = Builder { limits: outer.limits, ..Builder::default() };
        *builder.schema.field_mut(&IMAGE) = outer.schema.field(input);
        let nodes = builder.expand(&recipe)?;
        for (at, node) in nodes.iter().enumerate() {
            let (cause, help) = match node.image_op() {
                None => ("is no step on one image", "put it before or after this step"),
                Some(op) if matches!(op.stage, ImageStage::Decode(_)) => {
                    ("decodes", "put `decode` before this step, so that it runs once")
                }
                Some(op) if op.keys.input != IMAGE || op.keys.output != IMAGE => {
                    ("names a field", "give `key` to this step, and not to those within it")
                }
                Some(op) if op.stage == ImageStage::Layout && at + 1 < nodes.len() => {
                    ("is not the last", "put it after the other steps")
                }
                Some(_) => continue,
            };
            let name = node.step.name();
            return Err(Error::recipe(format!("among a view's steps, `{name}` {cause}")).hint(help));
        }
        Ok((nodes, builder.schema.field(&IMAGE)))
    }
}

/// Images that are written end to end, as their steps are done.
struct Stack {
    count: usize,
    written: Option<([usize; 3], Data)>,
}

impl Stack {
    /// Adds what `nodes` make of `image`, with draws of `key`.
    fn push(&mut self, image: &Value, nodes: &[Node], key: Key) -> Result<()> {
        let mut chain = Chain::of(image)?;
        for (node, op) in nodes.iter().filter_map(|node| Some((node, node.image_op()?))) {
            (op.edit)(&mut chain, &mut key.with(node.key.0).rng())
                .map_err(|error| error.within(format_args!("in `{}`", node.step.name())))?;
        }
        let (shape, dtype) = (chain.shape(), chain.dtype());
        let room = self.count * shape.iter().product::<usize>();
        let (first, data) =
            self.written.get_or_insert_with(|| (shape, Data::with_capacity(dtype, room)));
        if (*first, data.dtype()) != (shape, dtype) {
            let cause = format!("one view is {}{first:?}, another {dtype}{shape:?}", data.dtype());
            return Err(Error::data(cause)
                .hint("give the steps a size; for two sizes, use `views` twice, with `outkey`"));
        }
        chain.write(data)
    }

    fn finish(self) -> Array {
        let ([a, b, c], data) = self.written.expect("there is at least one image");
        Array::new(&[self.count, a, b, c], data)
    }
}

declare! {
    /// Runs image steps `n` times on one decoded image, with fresh draws, and stacks the results.
    ///
    /// The field gains a first axis of `n`, so a batch is rows x views x the image's shape.
    ///
    /// Example: `read("photos") | decode | views(2, random_resized_crop(96) | flip_lr)`
    Views as "views", keyed "image" => "image" {
        /// How many views there are.
        n: Count,
        /// The image steps of all views, or a list with those of each. They name no fields.
        steps: StepsOfEach,
    }
}

struct ViewMaker {
    count: usize,
    /// The ops of all views, or of each.
    steps: Vec<Vec<Node>>,
    keys: Keys,
    result: Field,
}

builds!(Views, |op, builder| {
    let Views { n: Count(count), steps: StepsOfEach(steps), keys } = op;
    if steps.len() != 1 && steps.len() != count {
        let cause = format!("there are {count} views, but `steps` is a list of {}", steps.len());
        return Err(Error::recipe(cause));
    }
    let built = steps.into_iter().map(|steps| steps.build(&keys.input, builder));
    let (steps, fields): (Vec<_>, Vec<_>) = built.collect::<Result<Vec<_>>>()?.into_iter().unzip();
    let is_augmented = fields.iter().any(|field| field.is_augmented);
    let range = fields[0].range.filter(|_| fields.iter().all(|f| f.range == fields[0].range));
    Action::map(ViewMaker {
        count,
        steps,
        keys,
        result: Field { is_augmented, range, ..fields[0] },
    })
});

impl Map for ViewMaker {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let image = record.need(&self.keys.input)?;
        let mut stack = Stack { count: self.count, written: None };
        for (view, nodes) in (0..self.count as u64).zip(self.steps.iter().cycle()) {
            stack.push(image, nodes, cx.key.with(view)).map_err(|error| self.keys.blame(error))?;
        }
        record.set(self.keys.output.clone(), stack.finish());
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.keys.needs(later)
    }

    fn traits(&self) -> Traits {
        Traits { random: self.steps.iter().flatten().any(Node::is_random), ..Traits::default() }
    }

    fn update_schema(&self, schema: &mut Schema) {
        *schema.field_mut(&self.keys.output) = self.result;
    }
}

declare! {
    /// Joins a batch's rows and views into one axis: all first views, then all second ones, and so on.
    ///
    /// Scaling and `channels_first` are fastest here, since the rows stay uint8 until then.
    ///
    /// Example: `read("photos") | decode | views(2, inception_crop(96)) | batch(2) | collate_views`
    CollateViews as "collate_views", keyed "image" => "image" {
        /// Image steps that are done to each view on the way. They name no fields.
        steps: Option<Steps> = "None",
    }
}

builds!(CollateViews, |op, builder| {
    let CollateViews { steps, keys } = op;
    let nodes = steps.map(|steps| steps.build(&keys.input, builder)).transpose()?;
    let (nodes, field) = nodes.unwrap_or((Vec::new(), builder.schema.field(&keys.input)));
    *builder.schema.field_mut(&keys.output) = field;
    let traits = Traits { random: nodes.iter().any(Node::is_random), ..ALSO_BATCHES };
    let usage = Usage::new([keys.input.clone()], traits).replacing([keys.output.clone()]);
    usage.on_batches(move |batch, cx| {
        let collated = collate(batch.need(&keys.input)?, &nodes, cx.key);
        batch.set(keys.output.clone(), collated.map_err(|error| keys.blame(error))?);
        Ok(Verdict::Keep)
    })
});

fn collate(batch: &Value, nodes: &[Node], key: Key) -> Result<Array> {
    let array = match batch {
        Value::Array(array) if array.shape().len() == 5 && !array.data().is_empty() => array,
        other => {
            let cause = format!("expected a batch of views, found {}", other.describe());
            return Err(Error::data(cause).hint("put `views` before `batch`"));
        }
    };
    let (rows, views, shape) = (array.shape()[0], array.shape()[1], &array.shape()[2..]);
    let length = shape.iter().product::<usize>();
    let mut stack = Stack { count: rows * views, written: None };
    for at in (0..views).flat_map(|view| (0..rows).map(move |row| row * views + view)) {
        let pixels = with_items!(array.data(), items => {
            Element::wrap(items[at * length..][..length].to_vec())
        });
        stack.push(&Array::new(shape, pixels).into(), nodes, key.with(at as u64))?;
    }
    Ok(stack.finish())
}
