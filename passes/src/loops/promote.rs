use keelback_analysis::{Alias, Facts, element};
use keelback_dialects::{kern, scf};
use keelback_ir::{Op, Result, Rewriter};

use crate::generic::tidy;
use crate::transform::{is_innermost, promotable_accesses, promote, with_loop_ops};
use crate::{Context, Pass};

crate::pass! {
    /// Keeps an array element that an inner loop updates in a variable, as in `c[i, j] += ...`, and stores it once after
    /// the loop. Nothing else in the loop may reach the element, which for an argument takes the launch facts.
    pub struct PromoteCells: "promote-cells" on Function;
}

/// More would not fit in registers.
const MOST_STORES: usize = 128;

impl Pass for PromoteCells {
    fn run(&self, ir: &mut Rewriter, function: Op, cx: &mut Context) -> Result<()> {
        if Facts::read(ir, function).is_none() {
            return Ok(());
        }
        with_loop_ops(ir, cx, function, |ir, cx| {
            let (alias, revision) = (cx.analysis::<Alias>(ir, function), ir.revision());
            for op in
                ir.find_all(function, &scf::FOR).into_iter().filter(|&op| is_innermost(ir, op)).collect::<Vec<_>>()
            {
                let is_fixed =
                    |store| element(ir, store).is_some_and(|it| it.iter().all(|&it| !ir.is_defined_in(it, op)));
                let (mut stores, mut accesses) = (vec![], vec![]);
                for store in
                    ir.find_all(op, &kern::STORE).into_iter().take(MOST_STORES).filter(|&store| is_fixed(store))
                {
                    match promotable_accesses(ir, &alias, op, store) {
                        Ok(_) if accesses.contains(&store) => {}
                        Ok(found) => {
                            stores.push(store);
                            accesses.extend(found);
                        }
                        Err(why) => cx.remark(ir.loc(store), || {
                            format!("this element is stored in each iteration, because {why}")
                        }),
                    }
                }
                if !stores.is_empty() && promote(ir, cx, op, &stores).is_ok() {
                    cx.count("elements promoted", stores.len());
                }
            }
            if ir.revision() == revision { Ok(()) } else { tidy(ir, function, cx) }
        })
    }
}
