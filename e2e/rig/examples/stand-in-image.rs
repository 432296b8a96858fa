//! Puts the stand-in's image into the local Docker and prints its name.

fn main() {
    println!("{}", adm_rig::Image::stand_in().name);
}
