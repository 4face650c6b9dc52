//! The owner of a token.

use spouthost::config::{NamedToken, Role};

/// A tenant, or the admin, who may act for any tenant.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) is_admin: bool,
    pub(crate) role: Role,
    token_name: String,
    /// An admin who names no tenant has none, and sees all.
    tenant: Option<String>,
}

impl Caller {
    pub(crate) fn admin() -> Self {
        Self { is_admin: true, role: Role::Deployer, token_name: NamedToken::ADMIN.into(), tenant: None }
    }

    /// The server itself, where it acts for one tenant.
    pub(crate) fn tenant(name: &str) -> Self {
        Self { is_admin: false, role: Role::Deployer, token_name: name.into(), tenant: Some(name.into()) }
    }

    /// Whoever has shown this token of the tenant's.
    pub(crate) fn holder_of(token: &NamedToken, tenant: &str) -> Self {
        Self { role: token.role, token_name: token.name.clone(), ..Self::tenant(tenant) }
    }

    /// Who it is, for logs and the history: `admin`, or the name of the tenant's token.
    pub(crate) fn name(&self) -> String {
        self.token_name.clone()
    }

    /// The same caller, who then sees `tenant` alone. There is none if it may not act for that tenant.
    pub(crate) fn acting_for(self, tenant: &str) -> Option<Self> {
        self.sees(Some(tenant)).then(|| Self { tenant: Some(tenant.into()), ..self })
    }

    /// The tenant whose token it has shown. The admin has none.
    pub(crate) fn own_tenant(&self) -> Option<&str> {
        self.tenant.as_deref().filter(|_| !self.is_admin)
    }

    /// Whether it sees what `owner` has. The pipeline of `spout run` has no owner.
    pub(crate) fn sees(&self, owner: Option<&str>) -> bool {
        self.tenant.is_none() || self.tenant.as_deref() == owner
    }
}
