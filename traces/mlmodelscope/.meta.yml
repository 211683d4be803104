notes: A report page of MLModelScope, measured with its profiler XSP (Li, Dakkak, Xiong, Wei, Xu and Hwu, IPDPS 2020).
