//! The sources that `read` opens, apart from plain files of records.

mod arrays;
mod blocks;
pub(crate) mod coco;
mod images;
mod line;
mod pages;
mod partitioned;
mod tokens;

pub(crate) use self::arrays::Arrays;
pub(crate) use self::blocks::Blocks;
pub(crate) use self::images::Images;
pub(crate) use self::pages::{PageFiles, PagePlaces};
pub(crate) use self::partitioned::Partitioned;
pub(crate) use self::tokens::Tokens;
