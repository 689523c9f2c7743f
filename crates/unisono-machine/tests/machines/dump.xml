<system version="1">
  <cpu host_hash="0x1" numaid="0" affinity="0000,000000ff" arch="x86_64">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:12:00.0" class="0x030200" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="90" rank="1" gdr="1">
          <nvlink target="0000:05:00.0" count="9" tclass="0x068000"/>
          <nvlink target="fffffff:ff:ff.0" count="9" tclass="0x068000"/>
        </gpu>
      </pci>
      <pci busid="0000:13:00.0" class="0x020700" link_speed="16.0 GT/s PCIe" link_width="8">
        <nic>
          <net name="mlx5_0" dev="0" speed="200000" port="1" gdr="1"/>
          <net name="mlx5_0" dev="1" speed="100000" port="2" gdr="1"/>
        </nic>
      </pci>
    </pci>
    <nic><net name="eth0" dev="2" speed="-1" port="0"/></nic>
  </cpu>
  <cpu host_hash="0x1" numaid="1" affinity="00ff,00000000" arch="x86_64">
    <pci busid="0000:92:00.0" class="0x030200" link_speed="" link_width="0">
      <gpu dev="1" sm="90" rank="0" gdr="1">
        <nvlink target="0000:05:00.0" count="18" tclass="0x068000"/>
      </gpu>
    </pci>
    <nic><net name="eth0" dev="2" speed="-1" port="0"/></nic>
  </cpu>
</system>
