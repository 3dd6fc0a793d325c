//! LEB128 numbers and length-prefixed byte strings, for the per-event paths.

#[inline(always)]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes a signed number in zigzag encoding, as Avro writes a `long`. The sign goes to the lowest
/// bit, so that small negative numbers are short too.
#[inline(always)]
pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline(always)]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> Option<u64> {
    if let &[small @ ..0x80, ref rest @ ..] = *input {
        *input = rest;
        return Some(small.into());
    }
    // The length of most lines takes two bytes.
    if let &[low, high @ ..0x80, ref rest @ ..] = *input {
        *input = rest;
        return Some(u64::from(low & 0x7f) | u64::from(high) << 7);
    }
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[inline(always)]
pub fn take_signed(input: &mut &[u8]) -> Option<i64> {
    take(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take(input)?).ok()?;
    input.split_off(..len)
}
