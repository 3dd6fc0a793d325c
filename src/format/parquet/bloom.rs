//! Bloom filters, with which a query for one value passes over the row groups that lack it.

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::plain;

/// A filter's size is rounded up to a power of two, as readers require. So a value gets one to two
/// bytes, which gives between 3% and 0.1% of false positives.
const BYTES_A_VALUE_MIN: usize = 1;

/// Returns for each leaf whether it gets a filter: whether one of `names` is its column or a path to
/// it, and it can have one.
pub fn filtered_leaves(schema: &SchemaDescriptor, names: &[String]) -> Vec<bool> {
    let is_filtered = |leaf: &ColumnDescriptor| {
        let path = leaf.path().string();
        let leads_to_leaf = |name: &String| {
            path.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
                && matches!(path.as_bytes().get(name.len()), None | Some(b'.'))
        };
        // Equal values of other types can differ in their bytes, as 0.0 and -0.0 do.
        let is_plain = matches!(leaf.converted_type(), ConvertedType::NONE | ConvertedType::UTF8);
        let physical = leaf.physical_type();
        is_plain
            && leaf.logical_type_ref().is_none_or(|_| physical == Physical::BYTE_ARRAY)
            && matches!(physical, Physical::BYTE_ARRAY | Physical::INT32 | Physical::INT64)
            && names.iter().any(leads_to_leaf)
    };
    schema.columns().iter().map(|leaf| is_filtered(leaf)).collect()
}

/// Makes the filter of values that are in the plain encoding.
pub fn filter_of(leaf: &ColumnDescriptor, values: &[u8]) -> Sbbf {
    let each = plain::values(leaf, values);
    let mut filter = Sbbf::new_with_num_of_bytes(each.clone().count() * BYTES_A_VALUE_MIN);
    let len_bytes = if leaf.physical_type() == Physical::BYTE_ARRAY { size_of::<u32>() } else { 0 };
    each.for_each(|value| filter.insert(&value[len_bytes..]));
    filter
}
