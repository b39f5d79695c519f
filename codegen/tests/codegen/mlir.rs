use keelback_codegen::mlir::{PASSES, run_passes};
use keelback_codegen::{Error, SourcePosition};

const FOLDABLE: &str = r#"func.func @f() -> i32 {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32
  "other.keep"() : () -> () loc("k.py":3:5)
  return %two : i32
}"#;

#[test]
fn passes_give_generic_text_with_locations() {
    let text = run_passes(FOLDABLE, &["canonicalize{max-iterations=2}"], &mut ()).unwrap();
    assert!(text.contains(r#""arith.constant"() <{value = 2 : i32}>"#), "{text}");
    assert!(text.contains(r#""other.keep"()"#) && text.contains(r#"loc("k.py":3:5)"#), "{text}");
}

#[test]
fn every_listed_pass_runs() {
    for pass in PASSES {
        let text = "gpu.module @m { func.func @g(%x: f32) -> f32 {\n%y = math.sqrt %x : f32\nreturn %y : f32 } }";
        assert!(run_passes(text, &[pass.name], &mut ()).unwrap().contains("gpu.module"), "{}", pass.name);
    }
}

#[test]
fn invalid_ir_is_an_error_at_its_location() {
    let error = run_passes("func.func @f() -> i32 { return loc(\"k.py\":7:2) }", &[], &mut ()).unwrap_err();
    let Error::Mlir { diagnostics, .. } = error else { panic!("{error}") };
    let SourcePosition { file, line, column, .. } = diagnostics[0].position.as_ref().unwrap();
    assert_eq!((file.as_str(), *line, *column), ("k.py", 7, 2));
}

#[test]
fn unknown_passes_and_options_are_refused() {
    for pass in ["no-such-pass", "cse{"] {
        assert!(matches!(run_passes(FOLDABLE, &[pass], &mut ()), Err(Error::Option(_))), "{pass}");
    }
    assert!(run_passes("\0", &[], &mut ()).is_err());
}
