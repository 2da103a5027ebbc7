// An inlined function of known length, under the standard library's iterators.
#[inline(always)]
fn leaf() {
    unsafe { std::arch::asm!("nop", "nop", "nop") }
}

fn main() {
    (0..1000 * std::env::args().count()).for_each(|_| leaf());
}
