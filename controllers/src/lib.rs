//! Everything that adm decides.
