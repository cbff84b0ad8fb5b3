//! The README's charts.

use anyhow::Result;
use plotters::prelude::*;

pub fn draw_chart(file_name: &str, caption: &str, rates: &[(&str, f64)]) -> Result<()> {
    let path = format!("{}/docs/{file_name}", env!("CARGO_MANIFEST_DIR"));
    let area = SVGBackend::new(&path, (720, 240)).into_drawing_area();
    area.fill(&WHITE)?;
    let rate_max = rates.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(&area)
        .caption(caption, ("sans-serif", 20))
        .margin(12)
        .margin_left(200)
        .build_cartesian_2d(0.0..rate_max * 1.15, rates.len() as f64..0.0)?;

    for (row, &(name, rate)) in (0..).map(f64::from).zip(rates) {
        let is_baseline = name.starts_with("Redis");
        let (label, color) = if is_baseline {
            (name.into(), RGBColor(150, 150, 150))
        } else {
            (format!("seckill, {name}"), RGBColor(30, 110, 190))
        };
        chart.draw_series([Rectangle::new(
            [(0.0, row + 0.15), (rate, row + 0.85)],
            color.filled(),
        )])?;
        for (text, x, x_offset) in [(label, 0.0, -195), (format!("{rate:.0}"), rate, 8)] {
            let (x, y) = chart.backend_coord(&(x, row + 0.5));
            area.draw(&Text::new(text, (x + x_offset, y - 6), ("sans-serif", 17)))?;
        }
    }
    Ok(area.present()?)
}
