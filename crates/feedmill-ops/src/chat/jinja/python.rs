//! Where Jinja2 has Python's behaviour, and MiniJinja another.

use minijinja::value::{ValueKind, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat::unknown_method_callback;

pub fn install(env: &mut Environment) {
    env.set_unknown_method_callback(method);
    env.set_formatter(|out, state, value| match (value.as_str(), float(value)) {
        (Some(text), _) => Ok(out.write_str(text)?),
        (_, Some(number)) => Ok(out.write_str(&float_text(number))?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    env.add_filter("string", string);
    env.add_filter("trim", |state: &State, value: &Value, chars: Option<&str>| {
        Ok::<_, Error>(strip(&string(state, value)?, [true, true], chars))
    });
    env.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    env.add_test("sequence", |value: &Value| {
        use ValueKind::{Map, Seq, String, Undefined};
        matches!(value.kind(), Seq | Map | String | Undefined)
    });
}

fn float(value: &Value) -> Option<f64> {
    (value.is_number() && !value.is_integer()).then(|| value.clone().try_into().ok())?
}

/// A float as Python prints it.
pub fn float_text(number: f64) -> String {
    // Rust turns to an exponent at the same sizes, but gives it neither a plus nor two digits.
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, it)| Some((digits, it.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn string(state: &State, value: &Value) -> Result<Value, Error> {
    match float(value) {
        Some(number) => Ok(float_text(number).into()),
        None => minijinja::filters::string(state, value),
    }
}

/// Whether Python's `strip` removes the character.
pub fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character)
}

fn strip(value: &Value, [left, right]: [bool; 2], chars: Option<&str>) -> Value {
    let goes = |character| chars.map_or(is_space(character), |chars| chars.contains(character));
    let whole = value.as_str().unwrap_or_default();
    let text = if left { whole.trim_start_matches(goes) } else { whole };
    let text = if right { text.trim_end_matches(goes) } else { text };
    if text.len() == whole.len() { value.clone() } else { text.into() }
}

fn method(state: &mut State, value: &Value, name: &str, args: &[Value]) -> Result<Value, Error> {
    let Some(text) = value.as_str() else {
        return unknown_method_callback(state, value, name, args);
    };
    // A search of a long text is work, though it makes nothing.
    let sought = args.first().and_then(Value::as_str).map_or(0, str::len);
    let sides = match name {
        "strip" => [true, true],
        "lstrip" => [true, false],
        "rstrip" => [false, true],
        _ => {
            state.consume_fuel(text.len() as u64 / 64)?;
            return unknown_method_callback(state, value, name, args);
        }
    };
    state.consume_fuel((text.len() as u64).saturating_mul(1 + sought as u64 / 16) / 64)?;
    let (chars,) = from_args(args)?;
    Ok(strip(value, sides, chars))
}

/// The day that a template takes for today.
#[derive(Clone, Copy)]
pub struct Date {
    year: usize,
    month: usize,
    day: usize,
}

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

impl Date {
    pub const PINNED: Date = Date { year: 2026, month: 1, day: 1 };

    /// The date that is written as in `2026-01-31`.
    pub fn parse(text: &str) -> Option<Date> {
        let numbers: Option<Vec<usize>> = text.split('-').map(|it| it.parse().ok()).collect();
        let [year @ 1000..=9999, month @ 1..=12, day] = numbers?[..] else { return None };
        let date = Date { year, month, day };
        (1..=date.days_in(month)).contains(&day).then_some(date)
    }

    fn days_in(self, month: usize) -> usize {
        let is_leap = self.year.is_multiple_of(if self.year.is_multiple_of(100) { 400 } else { 4 });
        match month {
            2 => 28 + usize::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        }
    }

    /// Midnight of this day, by the directives of `strftime`.
    pub fn format(self, pattern: &str) -> Result<String, Error> {
        let Date { year, month, day } = self;
        let of_year = (1..month).map(|month| self.days_in(month)).sum::<usize>() + day;
        let past = year - 1;
        let weekday = WEEKDAYS[(past + past / 4 - past / 100 + past / 400 + of_year - 1) % 7];
        let (mut text, mut rest) = (String::new(), pattern);
        while let Some((plain, directive)) = rest.split_once('%') {
            let length = if directive.starts_with('-') { 2 } else { 1 };
            let (code, after) = directive.split_at_checked(length).unwrap_or_default();
            text += plain;
            text += &match code {
                "Y" => year.to_string(),
                "y" => format!("{:02}", year % 100),
                "m" => format!("{month:02}"),
                "-m" => month.to_string(),
                "B" => MONTHS[month - 1].into(),
                "b" => MONTHS[month - 1][..3].into(),
                "d" => format!("{day:02}"),
                "-d" => day.to_string(),
                "e" => format!("{day:2}"),
                "j" => format!("{of_year:03}"),
                "F" => format!("{year}-{month:02}-{day:02}"),
                "A" => weekday.into(),
                "a" => weekday[..3].into(),
                "H" | "M" | "S" => "00".into(),
                "I" => "12".into(),
                "p" => "AM".into(),
                "Z" | "z" => String::new(),
                "%" => "%".into(),
                _ => {
                    let cause = format!("`strftime_now` has no directive `%{code}`");
                    return Err(Error::new(ErrorKind::InvalidOperation, cause));
                }
            };
            rest = after;
        }
        Ok(text + rest)
    }
}
