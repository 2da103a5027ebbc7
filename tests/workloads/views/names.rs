// Functions whose names need Rust's demangling.
mod geometry {
    pub struct Square(pub u64);

    pub trait Shape {
        fn area(&self) -> u64;
    }

    impl Shape for Square {
        #[inline(never)]
        fn area(&self) -> u64 {
            self.0 * self.0
        }
    }
}

fn main() {
    use geometry::Shape;
    let total: u64 = (0..123).map(|side| geometry::Square(side).area()).sum();
    assert!(total > 0);
}
