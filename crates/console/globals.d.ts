import type { Chart as ChartClass } from "chart.js";

declare global {
  const Chart: typeof ChartClass;

  interface JSON {
    rawJSON(text: string): object;
  }
}
