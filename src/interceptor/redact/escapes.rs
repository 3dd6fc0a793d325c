//! Reads the escapes of JSON, URLs, XML, CSV and web servers.

/// The most layers of escapes that are decoded, which is enough for a URL within XML within JSON
/// within JSON.
pub const LAYERS_MAX: usize = 4;
/// The bytes with which an escape can start, apart from the doubled quote of a CSV column.
pub const ESCAPE_STARTS: [u8; 3] = *b"\\%&";
/// The length of the longest entity that is decoded, without its `&`.
const ENTITY_BYTES_MAX: usize = 9;
/// The number of backslashes before a quote that is escaped in every layer.
const BACKSLASHES_MAX: usize = (1 << LAYERS_MAX) - 1;
/// The byte that a `Cursor` gives for an escaped character outside ASCII.
const NOT_ASCII: u8 = 0x80;

/// A way to write text within other text.
#[derive(Clone, Copy, PartialEq)]
pub enum Escaping {
    /// As in `\"`, `\n`, `\x22` and `\u0022`.
    Backslash,
    /// As in `%22`.
    Percent,
    /// As in `&quot;` and `&#34;`.
    Entity,
    /// As in CSV's `""`.
    DoubledQuote,
}

/// What an escape stands for.
pub enum Decoded {
    Byte(u8),
    Char(char),
}

impl Escaping {
    /// Returns the kind of escape that can start with this byte.
    pub fn starting_with(byte: u8) -> Option<Self> {
        match byte {
            b'\\' => Some(Self::Backslash),
            b'%' => Some(Self::Percent),
            b'&' => Some(Self::Entity),
            b'"' => Some(Self::DoubledQuote),
            _ => None,
        }
    }

    /// Reads the rest of an escape whose first byte has been read. Returns `None` if that byte
    /// starts no escape after all.
    #[inline]
    pub fn decode(self, rest: &mut (impl Iterator<Item = u8> + Clone)) -> Option<Decoded> {
        match self {
            Self::Backslash => match rest.next()? {
                b'x' => Some(Decoded::Byte(hex(rest, 2)? as u8)),
                b'u' => utf16(rest).map(Decoded::Char),
                letter => {
                    let position = br#""'\/bfnrt"#.iter().position(|known| *known == letter)?;
                    Some(Decoded::Byte(b"\"'\\/\x08\x0c\n\r\t"[position]))
                }
            },
            Self::Percent => Some(Decoded::Byte(hex(rest, 2)? as u8)),
            Self::Entity => entity(rest).map(Decoded::Char),
            Self::DoubledQuote => (rest.next()? == b'"').then_some(Decoded::Byte(b'"')),
        }
    }
}

/// Returns whether a text ends in a control character's escape in octal, such as `\012`, or `#012`
/// as rsyslog writes it.
#[inline]
pub fn ends_with_octal_escape(text: &[u8]) -> bool {
    matches!(text, [.., b'#' | b'\\', b'0', b'0'..=b'3', b'0'..=b'7'])
}

fn hex(text: &mut impl Iterator<Item = u8>, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |sum, _| Some(sum * 16 + char::from(text.next()?).to_digit(16)?))
}

/// Reads what follows `\u`, and the second half of a surrogate pair.
fn utf16(rest: &mut (impl Iterator<Item = u8> + Clone)) -> Option<char> {
    let first = hex(rest, 4)?;
    if let Some(character) = char::from_u32(first) {
        return Some(character);
    }
    let mut ahead = rest.clone();
    if ahead.by_ref().take(2).eq(*br"\u")
        && let Some(second) = hex(&mut ahead, 4)
        && let Some(Ok(character)) = char::decode_utf16([first as u16, second as u16]).next()
    {
        *rest = ahead;
        return Some(character);
    }
    Some(char::REPLACEMENT_CHARACTER)
}

/// Reads what follows the `&` of an entity.
#[inline]
fn entity(rest: &mut impl Iterator<Item = u8>) -> Option<char> {
    let mut name = [0; ENTITY_BYTES_MAX];
    for len in 0..ENTITY_BYTES_MAX {
        match rest.next()? {
            b';' => return entity_named(&name[..len]),
            byte if len == 0 && !matches!(byte, b'#' | b'a' | b'g' | b'l' | b'q') => break,
            byte if byte == b'#' || byte.is_ascii_alphanumeric() => name[len] = byte,
            _ => break,
        }
    }
    None
}

fn entity_named(name: &[u8]) -> Option<char> {
    let numbered = |digits, radix| {
        char::from_u32(u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?)
    };
    match name {
        b"amp" => Some('&'),
        b"apos" => Some('\''),
        b"gt" => Some('>'),
        b"lt" => Some('<'),
        b"quot" => Some('"'),
        [b'#', b'x' | b'X', digits @ ..] => numbered(digits, 16),
        [b'#', digits @ ..] => numbered(digits, 10),
        _ => None,
    }
}

/// A position in a text, which yields the bytes from there on with chosen layers of escapes
/// decoded. A copy of a cursor serves to look ahead.
#[derive(Clone)]
pub struct Cursor<'a> {
    text: &'a [u8],
    /// The offset in the written text.
    pub at: usize,
    /// The layers to decode, from the outermost inwards.
    layers: &'a [Escaping],
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], at: usize, layers: &'a [Escaping]) -> Self {
        Self { text, at, layers }
    }

    /// Returns the offset of the end of the written text.
    pub fn text_end(&self) -> usize {
        self.text.len()
    }

    pub fn decodes(&self, escaping: Escaping) -> bool {
        self.layers.contains(&escaping)
    }

    pub fn peek(&self) -> Option<u8> {
        self.clone().next()
    }

    /// Returns whether `word` comes next, in any letter case.
    pub fn is_at(&self, word: &[u8]) -> bool {
        self.clone().eat(word)
    }

    /// Passes over `word` if it comes next, in any letter case, and returns whether it did.
    pub fn eat(&mut self, word: &[u8]) -> bool {
        let mut ahead = self.clone();
        for wanted in word {
            if !ahead.next().is_some_and(|byte| byte.eq_ignore_ascii_case(wanted)) {
                return false;
            }
        }
        *self = ahead;
        true
    }

    /// Passes over up to `most` bytes that `accepts`, and returns their number.
    pub fn eat_up_to(&mut self, most: usize, accepts: impl Fn(u8) -> bool) -> usize {
        let mut ahead = self.clone();
        let mut count = 0;
        while count < most && ahead.next().is_some_and(&accepts) {
            self.at = ahead.at;
            count += 1;
        }
        count
    }

    /// Passes over all the next bytes that are in `set`, and returns their number.
    pub fn eat_all(&mut self, set: &[u8]) -> usize {
        self.eat_up_to(usize::MAX, |byte| set.contains(&byte))
    }

    /// Returns the kind of the escape that comes next, if the cursor does not decode it yet and it
    /// stands for punctuation or white space. In `\&quot;` the entity is the outer layer.
    pub fn undecoded_escape(&self) -> Option<Escaping> {
        let mut past_backslashes = self.clone();
        if past_backslashes.eat_up_to(BACKSLASHES_MAX, |byte| byte == b'\\') > 0
            && let Some(outer) = past_backslashes.punctuation_escape()
        {
            return Some(outer);
        }
        self.clone().punctuation_escape()
    }

    fn punctuation_escape(mut self) -> Option<Escaping> {
        let escaping = Escaping::starting_with(self.next()?)?;
        let byte = escaping.decode(&mut self)?.first_byte();
        (byte.is_ascii_punctuation() || byte.is_ascii_whitespace()).then_some(escaping)
    }
}

impl Decoded {
    fn first_byte(self) -> u8 {
        match self {
            Self::Byte(byte) => byte,
            Self::Char(character) if character.is_ascii() => character as u8,
            Self::Char(_) => NOT_ASCII,
        }
    }
}

impl Iterator for Cursor<'_> {
    type Item = u8;

    fn next(&mut self) -> Option<u8> {
        let Some((&innermost, layers)) = self.layers.split_last() else {
            let byte = *self.text.get(self.at)?;
            self.at += 1;
            return Some(byte);
        };
        let mut outer = Self { layers, ..*self };
        let byte = outer.next()?;
        self.at = outer.at;
        if Escaping::starting_with(byte) == Some(innermost)
            && let Some(decoded) = innermost.decode(&mut outer)
        {
            self.at = outer.at;
            return Some(decoded.first_byte());
        }
        Some(if byte == b'+' && innermost == Escaping::Percent { b' ' } else { byte })
    }
}
