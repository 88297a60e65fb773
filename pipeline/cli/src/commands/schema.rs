//! `proofrun schema`.

use proofrun_model::Exit;
use proofrun_scan::Gate;

use crate::arguments::Schema;
use crate::failure::Failure;
use crate::terminal::Terminal;

pub fn schema(Schema { file }: Schema) -> Result<Exit, Failure> {
    let schema = proofrun_config::schema(&file).expect("clap has checked the name");
    Terminal::new(&Gate::default()).line(&format!("{schema:#}"));
    Ok(Exit::Passed)
}
