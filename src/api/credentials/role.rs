//! Caller roles, and the roles that each access level allows.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Admin,
    Manage,
    Shop,
    Read,
    Buyer,
    Machine,
    #[default]
    Anonymous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Credentials are ignored.
    Anyone,
    /// Like `BuyersRead`, and also anonymous callers if the sale is public.
    Public,
    BuyersRead,
    BuyersAct,
    Redeem,
    Dispense,
    Read,
    Shop,
    Manage,
    Admin,
}

impl Access {
    pub fn allows_role(self, role: Role) -> bool {
        use Access::*;
        match role {
            Role::Admin => true,
            Role::Manage => self != Admin,
            Role::Shop => !matches!(self, Admin | Manage),
            Role::Read => matches!(self, Anyone | Public | BuyersRead | Read),
            Role::Buyer => matches!(self, Anyone | Public | BuyersRead | BuyersAct | Redeem),
            Role::Machine => matches!(self, Anyone | Redeem | Dispense),
            Role::Anonymous => matches!(self, Anyone | Public),
        }
    }
}

impl Role {
    pub(in crate::api) fn is_key(self) -> bool {
        matches!(self, Self::Admin | Self::Manage | Self::Shop | Self::Read)
    }

    pub(super) fn get_forbidden_detail(self) -> &'static str {
        match self.is_key() {
            true => "this key's role may not make this call",
            false => "this token may not make this call",
        }
    }
}
