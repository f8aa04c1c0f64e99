//! Asks the processor for column data before it is needed.
//!
//! A block alternates between reading columns and working on them, and the hardware stops reading ahead during the
//! work. Asking explicitly takes about 30% off `terms` with `avg` on columns that do not fit in the cache.

const CACHE_LINE: usize = 64;
const DISTANCE: usize = 4096;

/// Starts loading what lies a little past `item`.
#[inline(always)]
pub fn ahead_of<T>(item: &T) {
    prefetch(std::ptr::from_ref(item).cast::<i8>().wrapping_add(DISTANCE));
}

/// Starts loading `items[place]`, if there is one.
#[inline(always)]
pub fn at<T>(items: &[T], place: usize) {
    prefetch(items.as_ptr().wrapping_add(place).cast());
}

/// Starts loading as much as `items` holds from just past its end.
#[inline(always)]
pub fn after<T>(items: &[T]) {
    let end = items.as_ptr_range().end.cast::<i8>();
    (0..size_of_val(items)).step_by(CACHE_LINE).for_each(|offset| prefetch(end.wrapping_add(offset)));
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn prefetch(address: *const i8) {
    // SAFETY: a prefetch is a hint that never faults, whatever the address, and every x86-64 processor has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address);
    }
}
