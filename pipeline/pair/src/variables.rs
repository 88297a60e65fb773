//! The variables that a pair's processes get.

use proofrun_image::Image;
use proofrun_model::{Environment, Layout, Scenario, Step, expand};
use proofrun_sandbox::Process;
use proofrun_step::{compose_environment, with_logins};

use crate::{stubs, terminal};

/// What a run hands to its pairs from outside the suite.
#[derive(Clone, Copy)]
pub struct GivenValues<'a> {
    /// The variables of the host that live scenarios name, secrets included.
    pub host_variables: &'a Environment,
    /// The made-up secret for each name under `canaries`.
    pub canaries: &'a Environment,
    /// The commit that a `receipt` check is held to.
    pub commit: Option<&'a str>,
}

pub(crate) struct Variables<'a> {
    scenario: &'a Scenario,
    image: &'a Image,
    host_variables: &'a Environment,
    /// What `${NAME}` stands for: canaries, plain variables of the host, and what steps have captured.
    pub values: Environment,
    /// What the pair is lent of the host, if it has a network.
    pub network: Environment,
}

impl<'a> Variables<'a> {
    pub fn new(scenario: &'a Scenario, image: &'a Image, given: GivenValues<'a>) -> Variables<'a> {
        let canaries = scenario.canaries.iter().map(|name| (name.clone(), given.canaries[name].clone()));
        let passed = scenario.requires.variables.iter().map(|name| (name.clone(), given.host_variables[name].clone()));
        let values = canaries.chain(passed).collect();
        Variables { scenario, image, host_variables: given.host_variables, values, network: Environment::new() }
    }

    /// Whether anything of the host that must stay secret has gone into the sandbox.
    pub fn has_secrets(&self) -> bool {
        self.scenario.all_secrets().next().is_some() || with_logins(&self.network).next().is_some()
    }

    /// A process in the work folder, with the variables of the scenario and of `step`, and no command yet.
    pub fn process(&self, layout: &Layout, step: Option<&Step>) -> Process {
        let mut shared = self.scenario.env.clone();
        for value in shared.values_mut() {
            // An unknown name is no error here, because a later step may capture it.
            expand(value, &self.values, |_| {});
        }
        let has_terminal = step.is_some_and(|step| step.terminal.is_some());
        let for_terminal = if has_terminal { terminal::variables(layout) } else { Environment::new() };
        let declared =
            [&self.network, &for_terminal, &shared, &self.values].into_iter().chain(step.map(|step| &step.env));
        let mut env = compose_environment(self.image, layout, declared);
        stubs::add_variables(self.scenario, layout, &mut env);

        let mut secrets: Vec<String> =
            self.scenario.secrets.iter().chain(step.iter().flat_map(|step| &step.secrets)).cloned().collect();
        env.extend(secrets.iter().map(|name| (name.clone(), self.host_variables[name].clone())));
        secrets.extend(with_logins(&self.network));
        Process { env, secrets, cwd: layout.work.into(), ..Process::default() }
    }
}
