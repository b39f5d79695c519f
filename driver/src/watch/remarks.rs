use keelback_ir::{Diagnostic, Loc, Module, Severity};
use keelback_passes::{Instrument, PassRun};
use serde_json::{Value, json};

/// Keeps the remarks and warnings, each with the pass that made it.
#[derive(Default)]
pub(crate) struct Remarks {
    running: Vec<&'static str>,
    records: Vec<Value>,
}

impl Remarks {
    pub(crate) fn json(&self) -> String {
        format!("{:#}\n", json!(self.records))
    }
}

fn place(loc: &Loc) -> Value {
    let (file, span) = (loc.source().map(|source| source.name()), loc.span());
    json!({ "file": file, "line": span.map(|it| it.line), "column": span.map(|it| it.column) })
}

impl Instrument for Remarks {
    fn before_pass(&mut self, _: &Module, run: &PassRun) {
        self.running.push(run.step.name());
    }

    fn after_pass(&mut self, _: &Module, _: &PassRun) {
        self.running.pop();
    }

    fn after_failure(&mut self, _: &Module, _: &PassRun, _: &Diagnostic) {
        self.running.pop();
    }

    fn diagnostic(&mut self, diagnostic: &Diagnostic) {
        let mut record = place(diagnostic.loc());
        record["severity"] = json!(if diagnostic.severity() == Severity::Remark { "remark" } else { "warning" });
        record["pass"] = json!(self.running.last());
        record["message"] = json!(diagnostic.message());
        record["notes"] = json!(diagnostic.notes());
        record["callers"] = diagnostic.loc().frames().skip(1).map(place).collect();
        self.records.push(record);
    }
}
