//! One prize draw. `state` applies events, `dispatch` routes commands, and each rule has its own
//! file.

mod code;
mod command;
mod configure;
mod decision;
mod dispatch;
mod dispense;
mod manage_codes;
mod redeem;
mod result;
mod settings;
mod state;
#[cfg(test)]
pub(super) mod tests;

pub use self::{
    code::{CODES_PER_CALL_MAX, Code, CodeHash, fold_code},
    command::{CodeGeneration, DrawCommand, DrawView, Redemption, ResultAction},
    result::{DrawResult, ResultCause, ResultNo, ResultStatus},
    settings::{DrawPatch, DrawSettings, NewDraw, Slot, SlotPatch},
    state::Draw,
};
