//! Ops that draw some of a field's items.

use feedmill_core::{Array, Data, Element, Error, Name, Record, Result, Value, with_items};
use feedmill_op::{Context, OneOrMany, Verdict, builds, declare, from_arg};

use crate::closures::{Usage, random_if};

/// How many items are drawn, and how.
#[derive(Clone, Copy)]
enum Amount {
    Single,
    /// One, and each in turn over the epochs.
    InTurn,
    Between(usize, usize),
}

from_arg!(
    Amount,
    "\"single\", a count, or the least and the most",
    "Literal[\"single\"] | int | Sequence[int]",
    |value| {
        let count = |value| u64::from_arg(value).map(|count| count as usize);
        match value.items() {
            _ if value.as_str() == Some("single") => Some(Amount::Single),
            None => count(value).map(|count| Amount::Between(count, count)),
            Some([least, most]) => {
                let (least, most) = (count(least)?, count(most)?);
                (least <= most).then_some(Amount::Between(least, most))
            }
            Some(_) => None,
        }
    }
);

declare! {
    /// Draws items along the first axis, the same ones from each field.
    ///
    /// Example: `split_sentences | choice(inkey="text", outkey="sentence")`
    Choice as "choice" {
        /// "single" draws one and drops the axis. A count, or `[least, most]`, draws so many
        /// different ones, which keep their order.
        n: Amount = "\"single\"",
        /// The field or fields; stands for `inkey` and `outkey` where they are not given.
        key: Option<OneOrMany> = "None",
        /// Takes all the items if they are too few, which otherwise is an error.
        fewer_ok: bool = "False",
        /// The field or fields to read.
        inkey: Option<OneOrMany> = "None",
        /// The field or fields to write. `{key}` in a name stands for the field that is read.
        outkey: Option<OneOrMany> = "None",
    }
}

declare! {
    /// Draws one item along the first axis, and no item again until the record has given them all.
    ///
    /// A record of n items gives each once in n epochs, in a new order each time round. That
    /// follows from the seed, the record's place and the epoch, so unlike in big_vision it needs no
    /// `_id` and holds across a resume. Under `fm.preprocess`, each call counts as an epoch.
    ///
    /// Example: `repeat(2) | split_sentences | choice_no_replacement(key="text")`
    ChoiceNoReplacement as "choice_no_replacement" {
        /// The field or fields; stands for `inkey` and `outkey` where they are not given.
        key: Option<OneOrMany> = "None",
        /// The field or fields to read.
        inkey: Option<OneOrMany> = "None",
        /// The field or fields to write. `{key}` in a name stands for the field that is read.
        outkey: Option<OneOrMany> = "None",
    }
}

builds!(ChoiceNoReplacement, |op, builder| {
    let ChoiceNoReplacement { key, inkey, outkey } = op;
    Choice { n: Amount::InTurn, key, fewer_ok: false, inkey, outkey }.build(builder)
});

builds!(Choice, |op, _| {
    let names = |given: Option<OneOrMany>, param: &str| {
        let names = given.map(|given| given.0).or(op.key.as_ref().map(|key| key.0.clone()));
        let names = names.filter(|names| !names.is_empty());
        names.ok_or_else(|| Error::recipe(format!("this step needs `key` or `{param}`")))
    };
    let (inputs, mut outputs) = (names(op.inkey, "inkey")?, names(op.outkey, "outkey")?);
    if matches!(&outputs[..], [pattern] if pattern.contains("{key}")) {
        outputs = vec![outputs[0].clone(); inputs.len()];
    } else if inputs.len() != outputs.len() {
        return Err(Error::recipe("`inkey` and `outkey` must name equally many fields"));
    }
    let named = |(input, output): (&Name, &Name)| output.replace("{key}", input).into();
    let outputs: Vec<Name> = inputs.iter().zip(&outputs).map(named).collect();
    let usage = Usage::new(inputs.clone(), random_if(true)).replacing(outputs.clone());
    let chooser = Chooser { amount: op.n, fewer_ok: op.fewer_ok, inputs };
    usage.on_records(move |record, cx| {
        let chosen = chooser.draw(chooser.length(record)?, cx);
        let picked =
            chooser.inputs.iter().map(|name| Ok(chooser.pick(record.need(name)?, &chosen)));
        for (name, value) in outputs.iter().zip(picked.collect::<Result<Vec<_>>>()?) {
            record.set(name.clone(), value);
        }
        Ok(Verdict::Keep)
    })
});

struct Chooser {
    amount: Amount,
    fewer_ok: bool,
    inputs: Vec<Name>,
}

impl Chooser {
    /// The number of items, which each input must have.
    fn length(&self, record: &Record) -> Result<usize> {
        let length = |name: &Name| match record.need(name)? {
            Value::List(items) => Ok(items.len()),
            Value::Array(array) if !array.shape().is_empty() => Ok(array.shape()[0]),
            other => Err(Error::data(format!("`{name}` holds {}, not a list", other.describe()))),
        };
        let (first, found) = (&self.inputs[0], length(&self.inputs[0])?);
        for name in &self.inputs[1..] {
            let other = length(name)?;
            if other != found {
                return Err(Error::data(format!("`{first}` has {found} items, `{name}` {other}")));
            }
        }
        match self.amount {
            Amount::Single | Amount::InTurn if found == 0 => {
                Err(Error::data(format!("`{first}` is empty"))
                    .hint("`setdefault` gives an empty list one item"))
            }
            Amount::Between(least, _) if found < least && !self.fewer_ok => {
                Err(Error::data(format!("`{first}` has {found} items, fewer than {least}"))
                    .hint("`fewer_ok=True` takes them all"))
            }
            _ => Ok(found),
        }
    }

    fn draw(&self, length: usize, cx: &Context) -> Vec<usize> {
        let (mut rng, all) = (cx.rng(), || (0..length).collect::<Vec<_>>());
        match self.amount {
            Amount::Single => vec![rng.below(length)],
            Amount::InTurn => {
                let (epoch, mut order) = (cx.visit.epoch, all());
                cx.visit.lasting_key().with(epoch / length as u64).rng().shuffle(&mut order);
                vec![order[(epoch % length as u64) as usize]]
            }
            Amount::Between(least, most) => {
                let mut order = all();
                rng.shuffle(&mut order);
                let count = if least < most { least + rng.below(most - least + 1) } else { most };
                order.truncate(count);
                order.sort_unstable();
                order
            }
        }
    }

    /// The items `chosen` of a list or an array.
    fn pick(&self, value: &Value, chosen: &[usize]) -> Value {
        let keeps_axis = matches!(self.amount, Amount::Between(..));
        match value {
            Value::List(items) if keeps_axis => {
                Value::List(chosen.iter().map(|&at| items[at].clone()).collect())
            }
            Value::List(items) => items[chosen[0]].clone(),
            Value::Array(array) => {
                let shape = [&[chosen.len()], &array.shape()[1..]].concat();
                let run: usize = shape[1..].iter().product();
                let data: Data = with_items!(array.data(), items => {
                    let rows: Vec<_> = chosen.iter().map(|at| &items[at * run..][..run]).collect();
                    Element::wrap(rows.concat())
                });
                Array::new(&shape[usize::from(!keeps_axis)..], data).into()
            }
            _ => unreachable!("its length is known"),
        }
    }
}
