"""Writes places.mmdb, a made-up database of documentation addresses. Needs mmdb-writer."""

from pathlib import Path

from mmdb_writer import MMDBWriter
from netaddr import IPSet

writer = MMDBWriter(ip_version=6, ipv4_compatible=True, languages=["en", "zh-CN"])
writer.insert_network(
    IPSet(["192.0.2.0/24"]),
    {
        "country": {"names": {"en": "China", "zh-CN": "中国"}},
        "subdivisions": [{"names": {"en": "Zhejiang", "zh-CN": "浙江"}}],
        "city": {"names": {"en": "Hangzhou", "zh-CN": "杭州"}},
    },
)
writer.insert_network(
    IPSet(["2001:db8::/32"]), {"country": {"names": {"en": "Korea, Republic of"}}}
)
writer.to_db_file(str(Path(__file__).with_name("places.mmdb")))
