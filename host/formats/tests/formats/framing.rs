//! Ids and message indexes.

use spouthost_formats::SchemaId;
use spouthost_formats::framing::{read_id, read_indexes, write_id, write_indexes};

use crate::support::{assert_refused, hex};

#[test]
fn an_id_is_a_number_or_a_guid() {
    let mut framed = Vec::new();
    write_id(258, &mut framed);
    framed.push(9);
    assert_eq!(framed, hex("00 00000102 09"));
    assert_eq!(read_id(&framed).unwrap(), (SchemaId::Number(258), &[9][..]));
    assert_eq!(SchemaId::Number(258).to_string(), "258");

    let header = hex("01 003e4567e89b12d3a456426614174000 0202");
    let (guid, rest) = read_id(&header).unwrap();
    assert_eq!((guid.to_string().as_str(), rest), ("003e4567-e89b-12d3-a456-426614174000", &[2, 2][..]));
}

#[test]
fn unframed_bytes_are_refused_with_a_guess_at_what_they_are() {
    for (bytes, words) in
        [("", "empty"), ("7b7d", "plain JSON"), ("0305", "Glue"), ("09", "first byte"), ("000000", "within the id")]
    {
        assert_refused(read_id(&hex(bytes)), words);
    }
}

#[test]
fn indexes_are_zigzag_varints_with_a_short_form_for_the_first_message() {
    for (indexes, bytes) in [(&[0][..], "00"), (&[1], "0202"), (&[1, 0], "040200"), (&[64], "028001")] {
        let mut written = Vec::new();
        write_indexes(indexes, &mut written);
        assert_eq!(written, hex(bytes));
        written.push(7);
        assert_eq!(read_indexes(&written).unwrap(), (indexes.to_vec(), &[7][..]));
    }
    assert_eq!(read_indexes(&[2, 0]).unwrap().0, [0]);
}

#[test]
fn indexes_that_make_no_sense_name_the_likely_causes() {
    for bytes in ["", "0101", "0201", "04 02", "feffffff0f 00", "ffffffffffffffffffffff"] {
        assert_refused(read_indexes(&hex(bytes)), "left them out, or written them without zigzag");
    }
}
