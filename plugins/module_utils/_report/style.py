"""The HTML page's style: for a desk, for a phone and for paper."""

from __future__ import annotations

STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1d2733;max-width:78rem;margin:1.5rem auto;padding:0 1rem;
overflow-wrap:break-word}[hidden]{display:none!important}
h1{font-size:1.3rem;margin:0}h2{font-size:1.05rem;margin:1.3rem 0 .3rem}section p{margin:.2rem 0}a{color:#1b5299}
header{border-left:6px solid #2b7a4b;background:#eef7f1;padding:.8rem 1rem}header p,header ul{margin:.3rem 0 0}
header.work{border-color:#b7791f;background:#fdf6e7}header.failed{border-color:#b3261e;background:#fdeeed}
header.partial{border-color:#586574;background:#f0f2f4}ul{padding-left:1.2rem}
#opening{list-style:none;padding:0;margin:.5rem 0;font-size:1.05rem}#opening a{font-weight:600}
.columns{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(24rem,100%),1fr));gap:0 2.5rem}
table{border-collapse:collapse;width:100%}th,td{text-align:left;vertical-align:top;padding:.25rem .7rem .25rem 0}
tr{border-bottom:1px solid #e2e6ea}small,.key{color:#586574}
.chart td:first-child{width:30%}.chart td:last-child{width:30%;text-align:right}
.bar{display:flex;height:1rem;margin-top:.2rem}.deleted{background:#d9822b}.archived{background:#3d6fb4}
.key i{display:inline-block;width:.8em;height:.8em;margin:0 .3em 0 .8em}
summary{cursor:pointer;padding:.2rem 0}details table{font-size:.85rem;table-layout:fixed}
pre,kbd{font-size:.75rem;white-space:pre-wrap;overflow-wrap:anywhere;user-select:all;background:#f0f2f4}
pre{max-height:9rem;overflow:auto;padding:.4rem}td kbd{display:block}.entry{user-select:all}
code{font-size:.7rem;display:block;color:#465260}mark{background:#dbe9fb;padding:0 .3em;border-radius:3px}
mark.urgent{background:#f9d3d0}mark.fixed{background:#cdebd7}
.findings th:nth-child(1){width:11%}.findings th:nth-child(5){width:9%}.findings th:nth-child(6){width:38%}
#filters{position:sticky;top:0;background:#fff;padding:.6rem 0;border-bottom:1px solid #e2e6ea;display:flex;
flex-wrap:wrap;gap:.3rem 1rem;align-items:center}#filters label{white-space:nowrap}#shown{flex-basis:100%}
input,select,button{font:inherit;max-width:12rem}.filtered .whole{display:none}
html{scroll-padding-top:6rem}th button{all:unset;cursor:pointer}:focus-visible{outline:2px solid #1b5299!important}
th button:after{content:" \\2195";color:#586574}[aria-sort=ascending] button:after{content:" \\2191"}
[aria-sort=descending] button:after{content:" \\2193"}
@media screen and (max-width:52rem){
details table,details tbody,details tr,details td{display:block}details thead,details td:empty{display:none}
details tr{padding:.5rem 0}details td{padding:.1rem 0}#filters{position:static}html{scroll-padding-top:0}
details td:before{color:#586574}.findings td:first-child{font-weight:600}section>table{table-layout:fixed}
td:nth-child(1):before{content:var(--1)}td:nth-child(2):before{content:var(--2)}td:nth-child(3):before{content:var(--3)}
td:nth-child(4):before{content:var(--4)}td:nth-child(5):before{content:var(--5)}}
@page{size:landscape}
@media print{body{margin:0;max-width:none;print-color-adjust:exact}details::details-content{content-visibility:visible}
pre{max-height:none}tr{break-inside:avoid}h2,summary{break-after:avoid}th button:after{content:none}
#filters{position:static}#filters label,#filters button,body:not(.filtered) #filters{display:none}}
"""
