"""Four years of payments in GB2312, with blank lines between some."""

from datetime import datetime
from pathlib import Path
from random import Random

from runner import made_up

# What is bought, with its usual price.
GOODS = {
    "午餐": 35, "咖啡": 28, "地铁": 6, "水果": 45, "晚餐": 90, "蔬菜": 30, "话费": 80,
    "汽油": 320, "电费": 160, "图书": 70, "服装": 380, "电影": 75, "药品": 95, "鲜花": 120,
    "火车票": 290, "酒店": 520, "房租": 2600, "机票": 1100, "保险": 900, "家具": 1400,
    "玩具": 130, "文具": 25, "水费": 55, "茶叶": 180, "门票": 110, "蛋糕": 150,
}  # fmt: skip
WORDINGS = ["支付{}", "支付{}", "支付{}的钱", "支付：{}", "{}，已支付"]
SPOILERS = [made_up.cut_short, made_up.with_column(2, "十元"), made_up.with_column(4, "昨天")]
FIRST, LAST = (int(datetime(y, 1, 1, tzinfo=made_up.CHINA).timestamp()) for y in (2020, 2024))
FILES = 6


def generate(rng: Random, lines: int, folder: Path) -> None:
    customer = made_up.favouring_first(rng, [f"客户{number:02}" for number in range(1, 17)], 0.6)
    goods = made_up.favouring_first(rng, list(GOODS))

    def payment() -> str:
        bought = [goods() for _ in range(2 if rng.random() < 0.1 else 1)]
        amount = sum(GOODS[thing] for thing in bought) * rng.uniform(0.5, 1.5)
        description = rng.choice(WORDINGS).format("和".join(bought))
        time = int(rng.triangular(FIRST, LAST, LAST))
        return f"{customer()},{amount:.2f},{description},{time}"

    for file in range(FILES):
        payments = made_up.spoil(rng, (payment() for _ in range(file, lines, FILES)), SPOILERS)
        spaced = (line + "\n" * (rng.random() < 0.1) for line in payments)
        made_up.write_lines(folder / f"spool/payments-{file + 1}.txt", spaced, "gb2312")
