// The examples' report has ECharts in a script element before its own.
declare const echarts: typeof import("echarts");
