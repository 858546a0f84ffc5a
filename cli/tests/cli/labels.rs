//! Label and id files as people save them.

use oddtrace::labels::{Label, Labels};

use crate::support::{Folder, utf16};

const A: &str = "0af7651916cd43dd8448eb211c80319c";
const B: &str = "00000000000000008448eb211c8031ff";

fn id(hex: &str) -> u128 {
    u128::from_str_radix(hex, 16).unwrap()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let plain =
        format!("trace_id,label,incident,fault,service\n{A},anomalous,1,cpu,db\n{B},normal,,,\n");
    let files: [Vec<u8>; 10] = [
        plain.clone().into(),
        format!("\u{feff}sep=;\r\n{}", plain.replace(',', ";").replace('\n', "\r\n")).into(),
        utf16(&plain.replace(',', "\t")),
        format!("Outage, 3 May\n\n{},,,,\n# end\n", plain.replace('\n', "\n\n")).into(),
        plain.replace(',', " , ").replace('\n', "\r").into(),
        plain.replace(A, &format!("=\"{}\"", A.to_uppercase())).replace(B, &B[16..]).into(),
        plain.repeat(2).into(),
        plain.replace('1', "１").into(),
        plain.split_once('\n').unwrap().1.into(),
        format!(",Service,Fault,Incident,Label,Trace ID\n0,db,cpu,1,TRUE,{A}\n1,,,,0,{B}\n2,,,,,1")
            .into(),
    ];
    let (incident, fault, service) = ("1".into(), "cpu".into(), "db".into());
    let expected = [
        Label { trace_id: id(A), anomalous: true, incident, fault, service },
        Label { trace_id: id(B), ..Label::default() },
    ];
    for (index, file) in files.iter().enumerate() {
        let labels = Labels::read(&Folder::new().write("labels.csv", file));
        assert_eq!(labels.unwrap().all(), expected, "file {index}");
    }
}

#[test]
fn a_list_of_ids_may_have_a_heading_short_ids_or_labels() {
    let files = [
        format!("{A}\n\n{}\n", B[16..].to_uppercase()),
        format!("Trace ID\r\n'{A}\r\n0x{B}"),
        format!("trace_id,label\n{A},anomalous\n1,normal\n{B},anomalous"),
    ];
    for file in files {
        let ids = Labels::read_ids(&Folder::new().write("ids.txt", &file)).unwrap();
        let ending_in_b = id(B) | 1 << 100;
        let positions = [id(A), id(B), ending_in_b, 1].map(|id| ids.position(id));
        assert_eq!(positions, [Some(0), Some(1), Some(1), None], "{file}");
    }
}

#[test]
fn a_mistyped_first_id_is_not_taken_for_a_title() {
    let error = Labels::read_ids(&Folder::new().write("ids.txt", format!("{A}x\n{B}\n")));
    assert!(error.unwrap_err().to_string().contains("line 1"));
}

#[test]
fn a_doubtful_row_is_an_error_with_its_line() {
    let cases = [
        (format!("{A},maybe"), "line 3: the label \"maybe\""),
        ("1.23457E+31,normal".into(), "line 3: a spreadsheet has turned the id"),
        ("xyz,normal\r\n".into(), "line 3: \"xyz\" is not a trace id"),
        (format!("{A},normal\r\n{A},anomalous\r\n"), "line 4: trace 0af7"),
        (String::new(), "no labels found"),
    ];
    for (rows, expected) in cases {
        let labels =
            Labels::read(&Folder::new().write("l.csv", format!("trace_id,label\r\n\r\n{rows}")));
        let error = labels.unwrap_err().to_string();
        assert!(error.contains(&format!("l.csv: {expected}")), "{error}");
    }
}
